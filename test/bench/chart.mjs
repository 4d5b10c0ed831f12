import { rounded } from "./report.mjs";

const [WIDTH, ROW, TOP, AXIS, PER_DOUBLING] = [860, 24, 56, 600, 42];

/** One bar for each target: how many times better or worse than it the measurement is, on a log scale. */
export function drawChart(comparisons) {
  const rows = comparisons.filter(({ margin, label }) => margin && !label.startsWith("growth"));
  const height = TOP + rows.length * ROW + 16;
  const bars = rows.flatMap(({ label, margin, ratio }, at) => {
    const y = TOP + at * ROW;
    const length = Math.max(-2, Math.min(4, Math.log2(margin))) * PER_DOUBLING;
    return [
      `<text x="16" y="${y + 13}">${label}</text>`,
      `<rect x="${(AXIS + Math.min(0, length)).toFixed(1)}" y="${y}" width="${Math.max(2, Math.abs(length)).toFixed(1)}" height="17" fill="${margin >= 1 ? "#2f7d62" : "#c4602d"}"/>`,
      `<text x="${(AXIS + Math.max(0, length) + 8).toFixed(1)}" y="${y + 13}">${rounded(ratio)}×</text>`,
    ];
  });
  return [
    `<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 ${WIDTH} ${height}" font-family="sans-serif" font-size="13" fill="#1d2329">`,
    "<title>Each measured ratio against its target</title>",
    `<rect width="${WIDTH}" height="${height}" fill="#fff"/>`,
    '<text x="16" y="28" font-size="15" font-weight="bold">Each measured ratio against its target (log scale)</text>',
    `<text x="${AXIS - 8}" y="46" text-anchor="end">← missed</text><text x="${AXIS + 8}" y="46">met →</text>`,
    ...bars,
    `<path d="M${AXIS} 34V${height - 12}" stroke="#1d2329"/>`,
    "</svg>\n",
  ].join("\n");
}
