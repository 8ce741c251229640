// Hand one turn to the server. Doing so again does no harm: an id that is taken or was forgotten is left as it is.

const SECONDS = 300; // the host stops waiting sooner, and lets the work go on

/** Returns once there is no more to be done for it, and throws if it is worth another try. */
export async function deliver({ open, warn }, { namespace, turn, files }) {
  const add = async (one, some) => {
    try {
      const record = await open(namespace, SECONDS).add(one, some);
      for (const warning of record?.warnings ?? []) warn(warning);
      return { record };
    } catch (error) {
      if (!error.isFinal) throw error;
      return { refusal: error.message };
    }
  };
  const whole = await add(turn, files);
  if (!whole.refusal) return;
  if (!files.length) return warn(`A message was not remembered. ${whole.refusal}`);

  // The server takes a turn whole or not at all. So the words and each file go alone.
  const words = turn.text ? await add(turn, []) : undefined;
  if (words?.refusal) warn(`A message was not remembered. ${words.refusal}`);
  else if (words && !words.record) return;
  for (const [index, file] of files.entries()) {
    const { refusal } = await add({ ...turn, id: `${turn.id}-${index + 1}`, text: "" }, [file]);
    if (refusal) warn(`${file.name} was not remembered. ${refusal}`);
  }
}

/** Whether its whole namespace was forgotten after the turn had finished. */
export async function isForgotten({ open }, { namespace, finished }) {
  const stats = await open(namespace, SECONDS).send("GET", "/v1/stats");
  return Date.parse(stats.all_forgotten_at) >= finished;
}
