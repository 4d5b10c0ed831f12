import { Readable } from "node:stream";
import { text } from "node:stream/consumers";
import { answerFromScript } from "../../shared/scripted-model/scripted-model.js";

/** The scripted answer, but if it is the turn's last, with no words in it. */
export async function withoutLastWords(request) {
  const answer = answerFromScript(request);
  const stream = await text(Readable.from(answer.body));
  const isLast = stream.includes("[scripted");
  return { ...answer, body: [isLast ? stream.replace(/"(text|delta)":"(\\.|[^"\\])*"/g, '"$1":""') : stream] };
}
