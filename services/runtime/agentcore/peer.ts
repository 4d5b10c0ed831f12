/** Tells the agent's connections from the platform's with no firewall, which the microVM may not allow. */
import { readFileSync } from "node:fs";
import type { Socket } from "node:net";
import { networkInterfaces } from "node:os";
import { AGENT_UID } from "./agent-process.js";

/** As the kernel's socket tables write it on a little-endian machine. */
function tableAddress(address = "", port = 0): string {
  const host = Buffer.from(address.split(".").map(Number).reverse()).toString("hex");
  return `${host}:${port.toString(16).padStart(4, "0")}`.toUpperCase();
}

function socketRows(table: string): string[][] {
  try {
    return readFileSync(`/proc/net/${table}`, "latin1")
      .split("\n")
      .map((line) => line.trim().split(/\s+/));
  } catch {
    return [];
  }
}

function isOwnAddress(address: string): boolean {
  const interfaces = Object.values(networkInterfaces()).flat();
  return address.startsWith("127.") || interfaces.some((own) => own?.address === address);
}

/** False only for a peer on another machine, or one whose socket is open and belongs to another user. */
export function mayBeAgent({ remoteAddress, remotePort, localAddress, localPort }: Socket): boolean {
  if (remoteAddress === undefined) return true;
  if (!isOwnAddress(remoteAddress)) return false;
  const [from, to] = [tableAddress(remoteAddress, remotePort), tableAddress(localAddress, localPort)];
  // An IPv6 socket can reach an IPv4 port. Its row then ends in the IPv4 address.
  const rows = ["tcp", "tcp6"].flatMap(socketRows).filter((row) => row[1]?.endsWith(from) && row[2]?.endsWith(to));
  // A socket that has been closed has no inode, and shows as root's.
  return rows.length === 0 || rows.some((row) => row[7] === String(AGENT_UID) || row[9] === "0");
}
