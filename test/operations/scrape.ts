import { expect } from "vitest";

/** Each series of a `/metrics` page, as it is written there, with its value. */
export async function scrape(url, headers = {}) {
  const response = await fetch(`${url}/metrics`, { headers });
  expect(response.status).toBe(200);
  const lines = (await response.text()).split("\n").filter((line) => line && !line.startsWith("#"));
  const series = Object.fromEntries(lines.map((line) => line.split(" ")).map(([name, value]) => [name, Number(value)]));
  expect(Object.keys(series)).toHaveLength(lines.length);
  return series;
}
