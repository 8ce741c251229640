// Times are read off the stored string, so a record shows its own day and hour in every browser's zone.

const DAYS = new Intl.DateTimeFormat("en-GB", { day: "numeric", month: "long", year: "numeric", timeZone: "UTC" });
const MONTHS = new Intl.DateTimeFormat("en-GB", { month: "long", year: "numeric", timeZone: "UTC" });
const WEEKDAYS = new Intl.DateTimeFormat("en-GB", { weekday: "long", timeZone: "UTC" });

export const isoDay = (at) => at.slice(0, 10);
export const day = (at) => DAYS.format(new Date(isoDay(at)));
export const month = (at) => MONTHS.format(new Date(at.slice(0, 7)));
export const weekday = (at) => WEEKDAYS.format(new Date(isoDay(at)));

/** A day without an hour is stored as its midnight. */
export const hour = (at) => (at.slice(11, 19) === "00:00:00" ? "" : at.slice(11, 16));
export const moment = (at) => [day(at), hour(at)].filter(Boolean).join(", ");

/** A date field takes "25" for the year 25. */
export function checkYear(at) {
  const year = parseInt(at, 10);
  if (year < 1000 || year > 2999) throw new Error(`The year ${year} cannot be meant. Give its four digits, like 2025.`);
}

/** A position in a recording, as a player shows it. */
export function clock(seconds) {
  const [hours, minute, second] = [seconds / 3600, (seconds / 60) % 60, seconds % 60].map(Math.floor);
  const two = (part) => String(part).padStart(2, "0");
  return hours ? `${hours}:${two(minute)}:${two(second)}` : `${minute}:${two(second)}`;
}

export const number = (value) => value.toLocaleString("en-GB");
export const counted = (count, one, many = `${one}s`) => `${number(count)} ${count === 1 ? one : many}`;
export const size = (bytes) => (bytes < 1e6 ? `${Math.ceil(bytes / 1e3)} KB` : `${(bytes / 1e6).toFixed(1)} MB`);
export const dotted = (...parts) => parts.filter(Boolean).join(" · ");
/** A caption that is only tags is a guess. */
export const described = (text) => text.replace(/^tags: /, "Perhaps: ").replaceAll(" / tags: ", " / ");
export const excerpt = (text, length = 280) => (text.length > length ? `${text.slice(0, length).trimEnd()}…` : text);
