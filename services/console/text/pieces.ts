/** Cuts long Markdown into pieces that read the same apart, so that only the last is parsed again as text arrives. */
const PIECE_CHARS = 1000;

/** A link's definition, a footnote and an HTML comment reach across blocks. */
const FAR_REACHING = /^ {0,3}(?:\[.+\]:|<)/;

export function piecesOf(text: string): string[] {
  if (text.length < PIECE_CHARS) return [text];
  const pieces: string[] = [];
  let [piece, fence] = ["", ""];
  for (const line of text.split(/(?<=\n)/)) {
    if (!fence && FAR_REACHING.test(line)) return [text];
    if (!fence && piece.length >= PIECE_CHARS && piece.endsWith("\n\n") && /^[\p{L}#`]|^\*\*\p{L}/u.test(line)) {
      pieces.push(piece);
      piece = "";
    }
    piece += line;
    const [, marks = "", rest = ""] = /^ {0,3}(`{3,}(?!.*`)|~{3,})(.*)/.exec(line) ?? [];
    if (!fence) fence = marks;
    else if (marks.startsWith(fence) && rest.trim() === "") fence = "";
  }
  return [...pieces, piece];
}
