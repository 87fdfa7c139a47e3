// Figures as text. The service sends null for a figure that is undefined.

function formatter(options) {
  const format = new Intl.NumberFormat("en", { signDisplay: "negative", ...options });
  return (value) => (value == null ? "–" : format.format(value).replace("-", "−"));
}

const significant = formatter({ maximumSignificantDigits: 4 });
const scientific = formatter({ notation: "scientific", maximumSignificantDigits: 3 });
const precise = formatter({ maximumSignificantDigits: 7 });
const percents = [1, 2].map((digits) =>
  formatter({ style: "percent", minimumFractionDigits: digits, maximumFractionDigits: digits }),
);
const extreme = (value) => value && (Math.abs(value) < 1e-4 || Math.abs(value) >= 1e10);

export const whole = formatter({ maximumFractionDigits: 0 });
export const short = formatter({ notation: "compact", maximumSignificantDigits: 3 });
export const decimal = formatter({ minimumFractionDigits: 3, maximumFractionDigits: 3 });
export const roundPercent = formatter({ style: "percent", maximumFractionDigits: 3 });

/** With a rare class, what matters happens between 99% and 100%. */
export const percent = (share) => percents[share > 0.99 && share < 1 ? 1 : 0](share);

export function number(value) {
  if (extreme(value)) return scientific(value).toLowerCase();
  return Math.abs(value) >= 1e4 ? whole(value) : significant(value);
}

/** A prediction may be a large offset plus a little, and the little must show. */
export function predicted(value) {
  if (extreme(value)) return scientific(value).toLowerCase();
  return Math.abs(value) >= 1e7 ? whole(value) : (Math.abs(value) < 10 ? number : precise)(value);
}

export const counted = (count, noun) => `${whole(count)} ${noun}${count === 1 ? "" : "s"}`;

export const moment = (time) =>
  new Date(time).toLocaleString(undefined, { dateStyle: "medium", timeStyle: "medium" });

export function ago(time) {
  const minutes = (Date.now() - new Date(time)) / 60_000;
  if (minutes < 1) return "just now";
  if (minutes < 120) return `${counted(Math.floor(minutes), "minute")} ago`;
  if (minutes < 48 * 60) return `${Math.floor(minutes / 60)} hours ago`;
  return `${Math.floor(minutes / 1440)} days ago`;
}
