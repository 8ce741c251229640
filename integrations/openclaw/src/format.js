// Records as lines. Stored text is quoted as JSON, so that none can pose as a line of ours.

const MAX_CHARACTERS = 300;

export function recordLine({ id, at, speaker, text, media }) {
  const files = media.map((file) => `${file.modality} ${quote(file.name)}`);
  const parts = [at.slice(0, 16).replace("T", " "), speaker && quote(speaker), text && quote(text), ...files];
  return `${parts.filter(Boolean).join(", ")} (id ${quote(id)})`;
}

/** The record, and where in its media the best match was. */
export function hitLine({ record, matches }) {
  const match = matches.find((one) => one.media);
  const parts = [match?.start != null && `at ${Math.floor(match.start)} s`, match?.text && quote(match.text)];
  return [recordLine(record), ...parts].filter(Boolean).join(", ");
}

export function statsLine({ records, media }) {
  const counts = Object.entries({ records, ...media }).map(([name, count]) => `${name}: ${count}`);
  return counts.join(", ");
}

function quote(text) {
  return JSON.stringify(text.length > MAX_CHARACTERS ? `${text.slice(0, MAX_CHARACTERS)}…` : text);
}
