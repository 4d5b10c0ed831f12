/** An archive as it arrives: the whole body, or the one file of a multipart form. It is never held in memory. */
import { finished, PassThrough, type Readable, type Writable } from "node:stream";
import { Busboy } from "@fastify/busboy";
import type { FastifyRequest } from "fastify";
import { deferred } from "../../../shared/async.js";
import { describeError, RefusedError } from "../../../shared/errors.js";

export type Fields = Record<string, string>;

/** `keep` is given the form's fields that came before the file. The result has all of them. */
export async function receiveArchive<Kept>(
  { raw, headers }: FastifyRequest,
  keep: (content: AsyncIterable<Buffer>, fields: Fields) => Promise<Kept>,
): Promise<{ kept: Kept; fields: Fields }> {
  const content = new PassThrough().on("error", () => {});
  const fields: Fields = {};
  const begun = deferred<void>();
  const fail = (error: unknown): void => {
    content.destroy(new RefusedError("invalid_request", `The upload could not be read: ${describeError(error)}`));
    begun.resolve();
  };
  finished(raw, (error) => error && fail(error));

  const readForm = (type: string): Writable => {
    const limits = { files: 1, fields: 16, fieldSize: 4096 };
    let hasFile = false;
    return new Busboy({ headers: { "content-type": type }, limits })
      .on("field", (name, value) => Object.assign(fields, { [name]: value }))
      .on("file", (_name, file: Readable) => {
        hasFile = true;
        file.on("error", fail).pipe(content, { end: false });
        begun.resolve();
      })
      .on("filesLimit", () => fail("The form has more than one file."))
      .on("error", fail)
      .on("finish", () => (hasFile ? content.end() : fail("The form has no file.")));
  };
  try {
    const type = headers["content-type"] ?? "";
    const isForm = /^multipart\/form-data/i.test(type);
    if (isForm && !/boundary=/i.test(type)) fail("The form has no boundary.");
    else raw.pipe(isForm ? readForm(type) : content);
    if (isForm) await begun.promise;
    return { kept: await keep(content, fields), fields };
  } finally {
    // A client that is still sending would see a broken connection in place of the refusal.
    raw.unpipe().resume();
    content.destroy();
  }
}
