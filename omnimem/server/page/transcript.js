// The lines of a recording, which follow its player and move it.

import { get } from "./api.js";
import { button, h, icon } from "./dom.js";
import { clock } from "./format.js";
import { personLink } from "./links.js";
import { secondOf } from "./media.js";
import { edited } from "./state.js";
import { load } from "./status.js";
import { nameButton } from "./voices.js";

const COLOURS = 5;
/** A player lands a little short of the second that it is sent to. */
const SLACK = 0.05;
const STEPS = { ArrowDown: 1, ArrowUp: -1, PageDown: 10, PageUp: -10, End: Infinity, Home: -Infinity };

/** `stage` holds the player, which waits at `second`. Naming a voice draws the lines again, and lets it play on. */
export function transcript(id, media, { stage, playFrom }, second) {
  const region = h("section.transcript", { "aria-label": `Transcript of ${media.name}`, tabindex: -1 });
  let lines = null;

  async function build(signal) {
    const phrases = await get("record/transcript", { id, media: media.id }, signal);
    const voices = [...new Set(phrases.map(({ speaker }) => speaker).filter(Boolean))];
    lines = new Lines(phrases, voices, playFrom);
    const voice = (name, at) => h(`li.row.voice-${at % COLOURS}`, personLink(name), nameButton(name, onNamed, id));
    return [voices.length > 0 && h("ul.row.wrap.heard", { "aria-label": "Voices" }, voices.map(voice)), lines.element];
  }

  const draw = () => load(region, build).then(() => lines?.moveTo(second));

  function onNamed() {
    region.focus({ preventScroll: true });
    draw();
    edited();
  }

  // A player's events do not bubble, and another player may take its place.
  stage.addEventListener("timeupdate", ({ target }) => lines?.moveTo((second = secondOf(target))), true);
  stage.addEventListener("seeking", () => lines?.follow(), true);
  draw();
  return region;
}

/** Tab stops at one line only, and the arrow keys go to the others. Scrolling it by hand ends the following. */
class Lines {
  #current = null;
  #isFollowing = true;
  #scrolledTo = 0;
  #back = button(".chip.back", () => this.#return(), icon("play"), "Back to the current line");

  constructor(phrases, voices, playFrom) {
    const line = ({ speaker, start, text }, at) =>
      h(
        "button.line",
        { type: "button", tabindex: -1, value: at },
        h("time", clock(start)),
        h(
          "span",
          { dir: "auto" },
          speaker !== (phrases[at - 1]?.speaker ?? null) &&
            h(`strong.voice-${voices.indexOf(speaker) % COLOURS}`, speaker ?? "Unclear who", " "),
          text,
        ),
      );
    this.starts = phrases.map(({ start }) => start);
    this.buttons = phrases.map(line);
    this.list = h("ol", {
      tabindex: -1,
      onclick: ({ target }) => {
        const chosen = target.closest(".line");
        if (chosen) playFrom(this.starts[chosen.value]);
      },
      onkeydown: (event) => this.#step(event),
      onfocusin: ({ target }) => target.matches(".line") && this.#stopAt(target),
      onscroll: () => Math.abs(this.list.scrollTop - this.#scrolledTo) > 1 && this.#setFollowing(false),
    });
    for (const one of this.buttons) this.list.append(h("li", one));
    this.#back.hidden = true;
    this.element = h("div.lines", this.list, this.#back);
    if (phrases.length) this.#stopAt(this.buttons[0]);
  }

  moveTo(second) {
    const next = this.buttons[this.starts.findLastIndex((start) => start <= second + SLACK)] ?? null;
    if (next === this.#current) return;
    if (this.#current) this.#current.ariaCurrent = null;
    this.#current = next;
    if (!next) return;
    next.ariaCurrent = "true";
    if (!this.list.contains(document.activeElement)) this.#stopAt(next);
    if (this.#isFollowing) this.#reveal();
  }

  /** From the next line on. */
  follow() {
    this.#scrolledTo = this.list.scrollTop;
    this.#setFollowing(true);
  }

  #return() {
    this.#reveal();
    (this.#current ?? this.list).focus({ preventScroll: true });
    this.follow();
  }

  #setFollowing(isFollowing) {
    this.#isFollowing = isFollowing;
    this.#back.hidden = isFollowing || !this.#current;
  }

  /** Only the list moves, never the sheet, and only when the line is not wholly in view. */
  #reveal() {
    const [{ offsetTop, offsetHeight }, { scrollTop, clientHeight }] = [this.#current, this.list];
    if (offsetTop >= scrollTop && offsetTop + offsetHeight <= scrollTop + clientHeight) return;
    this.list.scrollTop = offsetTop - clientHeight / 5;
    this.#scrolledTo = this.list.scrollTop;
  }

  #stopAt(line) {
    if (this.stop) this.stop.tabIndex = -1;
    (this.stop = line).tabIndex = 0;
  }

  #step(event) {
    if (!(event.key in STEPS) || !event.target.matches(".line")) return;
    event.preventDefault();
    this.buttons[Math.max(0, Math.min(this.buttons.length - 1, Number(event.target.value) + STEPS[event.key]))].focus();
  }
}
