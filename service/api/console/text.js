// Numbers and names as the page writes them, and scores as people type them.

// Zeros after the point in a share's distance from 0 or 1: three for 0.9998.
const leadingZeros = (share) => Math.floor(-Math.log10(Math.min(share, 1 - share) || 1) + 1e-9);

// Only a true 0 or 1 reads as 0% or 100%.
export function percent(share) {
  const zeros = leadingZeros(share);
  if (zeros > 4) return share < 0.5 ? "≤0.001%" : "≥99.999%";
  return `${(100 * share).toFixed(Math.max(1, zeros))}%`;
}

// The significant digits, from `least`, at which a number reads apart from the others that it differs from.
export function digitsApart(number, others, least) {
  const readsAlike = (other) =>
    other != null && other !== number && other.toPrecision(least) === number.toPrecision(least);
  return least < 17 && others.some(readsAlike) ? digitsApart(number, others, least + 1) : least;
}

// A logistic curve is never quite 0 or 1, though a float of it can be.
const uncertain = (probability) => Math.min(Math.max(probability, 1e-15), 1 - 1e-15);
export const chanceText = (probability) => percent(uncertain(probability));

// A probability and its threshold, neither rounded onto or past the other, nor to 0% or 100%.
export function againstThreshold(probability, threshold) {
  const fixed = (share, places) =>
    `${(100 * share).toLocaleString("en", { maximumFractionDigits: places })}%`;
  const [chance, places] = [uncertain(probability), leadingZeros(threshold) + 2];
  const isTrue = (texts) => {
    const [first, second] = texts.map((text) => parseFloat(text.replace(/[≤≥]/, "")));
    return first > 0 && first < 100 && Math.sign(first - second) === Math.sign(probability - threshold);
  };
  let texts = [chanceText(probability), fixed(threshold, places)];
  for (let more = places; more < 16 && !isTrue(texts); more++)
    texts = [fixed(chance, more), fixed(threshold, more)];
  return texts;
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
export const total = (entries, amountOf = Number) => entries.reduce((sum, entry) => sum + amountOf(entry), 0);
export const capitalised = (text) => text.replace(/^./, (first) => first.toUpperCase());
export const words = (name) => name.replaceAll("_", " ");
export const verdict = (decision) => (decision === "accept" ? "✓ Accept" : "✕ Reject");
export const dateAndTime = (time) => new Date(time).toLocaleString("sv"); // Swedish writes them the ISO way

export const lotAndWafer = ({ lot, wafer }) =>
  [lot ? `lot ${lot}` : "", wafer ? `wafer ${wafer}` : ""].filter(Boolean).join(", ");

// A file says which wafer it is, where the lot and the wafer do not.
export const placeName = (place) =>
  [lotAndWafer(place), place.file && `file ${place.file}`].filter(Boolean).join(", ");

// The log gives an infinite score, and whatever was sent for an unknown test, as text.
export const scoreText = (score, unit, digits = 6) =>
  typeof score === "number" ? `${rounded(score, digits)} ${unit ?? ""}`.trim() : String(score ?? "–");

export function rangeText(low, high, digits = 6) {
  const [from, to] = [low, high].map((edge) => edge != null && rounded(edge, digits));
  if (!from) return to ? `≤ ${to}` : "–";
  return to ? `${from} to ${to}` : `≥ ${from}`;
}

// A score and a range, with the digits that show on which side of it the score lies.
export function againstRange(score, unit, [low, high], least = 6) {
  const digits = typeof score === "number" ? digitsApart(score, [low, high], least) : least;
  return [scoreText(score, unit, digits), rangeText(low, high, digits)];
}

export const cpkText = (cpk) => cpk?.toFixed(Math.abs(cpk) < 100 ? 2 : 0).replace("-0.00", "0.00") ?? "–";
export const matches = (text, typed) => text.toLowerCase().includes(typed.trim().toLowerCase());

// Null for an empty box, and NaN for anything but a plain number: "1,250" could be either of two.
export function parseScore(typed) {
  const text = typed.trim().replace(/[−–－]/g, "-");
  if (!text) return null;
  const isPlain = /^[+-]?(\d+\.?\d*|\.\d+)(e[+-]?\d+)?$/i.test(text);
  return isPlain && Number.isFinite(Number(text)) ? Number(text) : NaN;
}

// As the log matches lots and wafers, to which 03 is 3.
export const isSameName = (a, b) =>
  a === b || (/^\d+$/.test(a) && /^\d+$/.test(b) && BigInt(a) === BigInt(b));
