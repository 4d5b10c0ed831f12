// What stands outside the computers: the model, and a witness that each step calls before it does anything.
import { once } from "node:events";
import { createServer } from "node:http";
import { MADE_UP_KEYS, startModel } from "../../support/model.js";
import { withoutLastWords } from "../../support/silence.js";
import { emptyHistory } from "../history.js";
import { runsIn } from "../view.js";

const WITNESS_KEY = "made-up-witness-key-77b0";
/** How each of the scripted model's last answers begins. */
export const ANSWER = "[scripted model]";

const allOf = (pattern, text) => [...text.matchAll(pattern)].map((found) => found[1]);
export const runsNamedIn = (text) => runsIn(allOf(/echo (r-[\w.-]+) >> marks/g, text));
const steeringIn = (text) => allOf(/<user_message[^>]*>\\n(r-[\w-]+\.said-\d+)/g, text);

export async function startOutside() {
  const history = { ...emptyHistory(), keys: [...Object.values(MADE_UP_KEYS), WITNESS_KEY] };
  /** The runs that the model ends without an answer. */
  const silent = new Set();
  /** By run id: the steering messages that a conversation held when it was last asked to recall that run. */
  const recalled = new Map();
  const model = await startModel();
  model.intercept((request) => {
    const { text } = request;
    model.requests.length = 0;
    const conversation = runsNamedIn(text);
    const run_id = conversation.pop();
    if (!run_id) return undefined;
    const steering = steeringIn(text);
    if (text.includes('"recall"')) return void recalled.set(run_id, steering);
    const choices = allOf(/(r-[\w-]+\.chose-\d+)/g, text);
    history.model_calls.push({ run_id, conversation, is_told: /<turn_continued>/.test(text), steering, choices });
    return silent.has(run_id) ? withoutLastWords(request) : undefined;
  });
  const witness = createServer((request, response) => {
    history.executions.push(request.url.slice(1));
    response.end();
  });
  await once(witness.listen(0, "127.0.0.1"), "listening");
  const host = `127.0.0.1:${witness.address().port}`;
  const stop = () => {
    model.stop();
    witness.close().closeAllConnections();
  };
  const upstream = { kind: "http", url: `http://${host}`, token: WITNESS_KEY };
  return { history, silent, recalled, host, upstream, models: model.settings, stop };
}
