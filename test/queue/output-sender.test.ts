import { afterEach, beforeEach, expect, test, vi } from "vitest";
import { NO_USAGE } from "../../shared/proxy/usage.js";
import { OutputSender } from "../../shared/worker/output-sender.js";

beforeEach(() => void vi.useFakeTimers());
afterEach(() => void vi.useRealTimers());

/** `sent` holds the text of each batch. */
function openSender() {
  const sent = [];
  const call = async (_subject, _ids, { output }) => {
    sent.push(output.map(({ content }) => content).join(""));
    return { accepted: true, spend: null };
  };
  const sender = new OutputSender(
    { call },
    { plan: { agent: { harness: "claude" } } },
    { lost: new AbortController().signal },
  );
  const say = async (content, thenMs) => {
    sender.add({ event: "RunContent", content });
    await vi.advanceTimersByTimeAsync(thenMs);
  };
  return { sender, sent, say };
}

test("output after a lull goes at once, and what follows it closely goes together, unasked", async () => {
  const { sent, say } = openSender();
  await vi.advanceTimersByTimeAsync(50);
  await say("a", 10);
  await say("b", 10);
  expect(sent).toEqual(["a"]);
  await say("c", 200);
  await say("d", 0);
  expect(sent).toEqual(["a", "bc", "d"]);
});

test("whoever waits for output to be stored does not wait for the clock", async () => {
  const { sender, sent, say } = openSender();
  await say("a", 0);
  await sender.flush();
  await say("b", 0);
  await sender.flush();
  expect(sent).toEqual(["a", "b"]);
});

test("the first moments of a turn share a commit, and usage waits a little for output", async () => {
  const { sender, sent, say } = openSender();
  await say("a", 10);
  await say("b", 50);
  sender.addUsage(NO_USAGE);
  await vi.advanceTimersByTimeAsync(200);
  await say("c", 1000);
  expect(sent).toEqual(["ab", "c"]);
  sender.addUsage(NO_USAGE);
  await vi.advanceTimersByTimeAsync(250);
  expect(sent).toEqual(["ab", "c", ""]);
});
