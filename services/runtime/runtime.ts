import type { Duplex } from "node:stream";
import { type CaptureMessage, RUNTIME_PROTOCOL, RuntimeRequest } from "../../schemas/frames.js";
import { MiB } from "../../schemas/limits.js";
import { finish, receive, receiveBytes, send } from "../../shared/channel/messages.js";
import { Multiplexer } from "../../shared/channel/multiplexer.js";
import type { ReadPack } from "../../shared/checkpoint/pack-source.js";
import { ComputerState } from "./computer-state.js";
import { awaitPort, forwardPort } from "./ports.js";
import { Tunnel } from "./tunnel.js";
import { takeTurn } from "./turn.js";

/** Serves a worker's requests, one stream each. A request that fails resets its stream with the reason. */
export async function startRuntime(channel: Duplex): Promise<{ closed: AbortSignal }> {
  const tunnel = await Tunnel.listen(() => multiplexer.open());

  const readPack: ReadPack = async (pack, { offset, length }) => {
    const stream = multiplexer.open();
    await send(stream, { op: "read", pack: pack.id, offset, length });
    const bytes = await receiveBytes(stream, length);
    finish(stream);
    return bytes;
  };
  const computer = new ComputerState(tunnel, readPack);

  const serve = async (stream: Duplex): Promise<void> => {
    const request = await receive(stream, RuntimeRequest, 8 * MiB);
    switch (request.op) {
      case "hello":
        return send(stream, { protocol: RUNTIME_PROTOCOL });
      case "prepare":
        await computer.prepare(request);
        return send(stream, { prepared: true });
      case "start_harness":
        await computer.startHarness(request);
        return send(stream, { prepared: true });
      case "turn":
        return takeTurn(computer, request, stream);
      case "await_port": {
        const waiting = new AbortController();
        stream.on("close", () => waiting.abort());
        await awaitPort(request.port, waiting.signal);
        return send(stream, { open: true });
      }
      case "connect":
        return forwardPort(request.port, stream);
      case "terminal":
        return computer.openTerminal(request.order, stream);
      case "capture": {
        const emit = (message: CaptureMessage): Promise<void> => send(stream, message);
        return emit(await computer.capture(request, (block) => emit({ kind: "block", ...block })));
      }
    }
  };
  const multiplexer = new Multiplexer(channel, "runtime", (stream) => {
    serve(stream).then(
      () => finish(stream),
      (error: Error) => stream.destroy(error),
    );
  });
  return { closed: multiplexer.closed };
}
