"""Making an ordinary turn's dealings with AWS cheap."""
