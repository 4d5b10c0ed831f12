import type { ServerResponse } from "node:http";

/**
 * Answers that were made in one piece, and that their readers have not yet taken. They cannot wait for room, since
 * their memory is already in use. So past the limit, the reader that has been at its answer longest is cut off.
 */
export class UnsentAnswers {
  private readonly sizes = new Map<ServerResponse, number>();
  private bytes = 0;

  constructor(private readonly maxBytes: number) {}

  add(response: ServerResponse, size: number): void {
    for (const oldest of this.sizes.keys()) {
      if (this.bytes + size <= this.maxBytes) break;
      this.forget(oldest);
      oldest.destroy();
    }
    this.sizes.set(response, size);
    this.bytes += size;
    response.once("close", () => this.forget(response));
  }

  private forget(response: ServerResponse): void {
    this.bytes -= this.sizes.get(response) ?? 0;
    this.sizes.delete(response);
  }
}
