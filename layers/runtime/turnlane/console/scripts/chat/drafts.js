// What a person is writing in a conversation. It is kept for this tab, so a reload loses none of it.

/**
 * A draft is `{id, text, files, edits, request}`. `edits` is the place of the message that it rewrites, if any, and
 * `request` is what it was sent as, for as long as nobody knows whether that arrived.
 * A file is `{name, id}`. It has no `id` while it uploads, and a `problem` if it could not be.
 */
function newDraft(fields) {
  return { id: crypto.randomUUID(), text: "", files: [], ...fields };
}

export class Drafts {
  #conversation;
  #key;
  /** The next message, and over it any edits that have been begun. */
  #stack;

  constructor(conversation) {
    this.#conversation = conversation;
    this.#key = keyOf(conversation);
    this.#stack = JSON.parse(sessionStorage.getItem(this.#key)) ?? [newDraft()];
    // Leaving the page fails an upload, so the problem that was kept with it may not be the real one.
    for (const file of this.#stack.flatMap((draft) => draft.files))
      if (!file.id) file.problem = `${file.name} was not uploaded. Attach it again.`;
  }

  get current() {
    return this.#stack.at(-1);
  }

  /** A draft that has changed is another message, so it gets another id. */
  change(fields, draft = this.current) {
    Object.assign(draft, fields, { id: crypto.randomUUID(), request: undefined });
    this.save();
  }

  beginEdit({ messageId, parentMessageId, text, files }) {
    const begun = this.#stack.find((draft) => draft.edits?.messageId === messageId);
    const attached = (files ?? []).map((file) => ({ id: file.file_id }));
    const edit = begun ?? newDraft({ text, files: attached, edits: { messageId, parentMessageId } });
    this.#stack = [...this.#stack.filter((draft) => draft !== edit), edit];
    this.save();
  }

  endEdit(edit) {
    this.#stack = this.#stack.filter((draft) => draft !== edit);
    this.save();
  }

  /** A new conversation's drafts move to its id once it has one. */
  save() {
    sessionStorage.removeItem(this.#key);
    this.#key = keyOf(this.#conversation);
    sessionStorage.setItem(this.#key, JSON.stringify(this.#stack));
  }
}

function keyOf({ id }) {
  return `turnlane.drafts.${id ?? "new"}`;
}
