export async function dropComputer({ url }, sessionId) {
  const address = `${url}/sessions/${encodeURIComponent(sessionId)}/computer`;
  return (await fetch(address, { method: "DELETE" })).status === 204;
}
