// Numbers and names as the page writes them, and scores as people type them.

// Zeros after the point in a share's distance from 0 or 1: three for 0.9998.
const leadingZeros = (share) => Math.floor(-Math.log10(Math.min(share, 1 - share) || 1) + 1e-9);

// Only a true 0 or 1 reads as 0% or 100%.
export function percent(share) {
  const zeros = leadingZeros(share);
  if (zeros > 4) return share < 0.5 ? "≤0.001%" : "≥99.999%";
  return `${(100 * share).toFixed(Math.max(1, zeros))}%`;
}

export const thresholdText = (threshold) => String(Number(threshold.toFixed(leadingZeros(threshold) + 4)));

export function rounded(number, digits = 6) {
  const short = Number(number.toPrecision(digits));
  const isLong = short !== 0 && (Math.abs(short) < 1e-4 || Math.abs(short) >= 1e7);
  return isLong ? short.toExponential() : String(short);
}

export const count = (number) => Math.round(number).toLocaleString("en");
export const counted = (number, noun) => `${count(number)} ${noun}${number === 1 ? "" : "s"}`;
export const signed = (number) => `${number < 0 ? "−" : "+"}${Math.abs(number).toFixed(2)}`;
export const words = (name) => name.replaceAll("_", " ");
export const verdict = (decision) => (decision === "accept" ? "✓ Accept" : "✕ Reject");
export const dateAndTime = (time) => new Date(time).toLocaleString("sv"); // Swedish writes them the ISO way

export const lotAndWafer = ({ lot, wafer }) =>
  [lot ? `lot ${lot}` : "", wafer ? `wafer ${wafer}` : ""].filter(Boolean).join(", ");

// The log gives an infinite score, and whatever was sent for an unknown test, as text.
export const scoreText = (score, unit) =>
  typeof score === "number" ? `${rounded(score, 7)} ${unit ?? ""}`.trim() : String(score ?? "–");

export function rangeText(low, high) {
  if (low == null) return high == null ? "–" : `≤ ${rounded(high)}`;
  return high == null ? `≥ ${rounded(low)}` : `${rounded(low)} to ${rounded(high)}`;
}

// Null for an empty box, and NaN for anything but a plain number: "1,250" could be either of two.
export function parseScore(typed) {
  const text = typed.trim().replace(/[−–－]/g, "-");
  if (!text) return null;
  const isPlain = /^[+-]?(\d+\.?\d*|\.\d+)(e[+-]?\d+)?$/i.test(text);
  return isPlain && Number.isFinite(Number(text)) ? Number(text) : NaN;
}
