import { expect, test } from "vitest";
import { SteeringRelay } from "../../shared/worker/steering.js";

test("a message that went with the prompt is told as read once, by a turn that is moved before its first model call", () => {
  const told = [];
  const attempt = (going_on) => {
    const notes = {};
    const relay = new SteeringRelay({
      lease: { on_interruption: "continue", going_on },
      keeper: { steering: [{ number: 1, message: "Use tabs." }] },
      output: { add: ({ name, details }) => told.push([name, details.number]) },
      notes,
    });
    return { relay, notes };
  };
  const moved = attempt(undefined);
  moved.relay.noteWritten(0);
  const { relay } = attempt({ save_point: moved.notes });
  relay.noteDelivered();
  expect(relay.withPrompt).toEqual([]);
  expect(told).toEqual([["steering_delivered", 1]]);
});
