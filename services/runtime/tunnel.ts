import { once } from "node:events";
import { createServer, type Socket } from "node:net";
import type { Duplex } from "node:stream";
import { TUNNEL_PORT } from "../../schemas/frames.js";
import { send } from "../../shared/channel/messages.js";

export const TUNNEL_URL = `http://127.0.0.1:${TUNNEL_PORT}`;

/** The computer's only way out: each connection to one loopback port becomes a stream to the worker's proxy. */
export class Tunnel {
  private readonly sockets = new Set<Socket>();

  static async listen(openStream: () => Duplex): Promise<Tunnel> {
    const tunnel = new Tunnel();
    const server = createServer({ allowHalfOpen: true, noDelay: true }, (socket) => tunnel.carry(socket, openStream()));
    await once(server.listen(TUNNEL_PORT, "127.0.0.1"), "listening");
    return tunnel;
  }

  closeConnections(): void {
    for (const socket of this.sockets) socket.destroy();
  }

  private carry(socket: Socket, stream: Duplex): void {
    this.sockets.add(socket);
    socket.on("error", () => {});
    socket.on("close", () => {
      this.sockets.delete(socket);
      stream.destroy();
    });
    stream.on("close", () => (stream.readableEnded ? socket.end() : socket.destroy()));
    send(stream, { op: "tunnel" }).catch(() => {});
    socket.pipe(stream).pipe(socket);
  }
}
