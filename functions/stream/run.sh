#!/bin/sh
export PYTHONPATH="/opt/python:$LAMBDA_TASK_ROOT${PYTHONPATH:+:$PYTHONPATH}"
exec python -m turnlane.aws.web_adapter handler:app "$AWS_LWA_PORT"
