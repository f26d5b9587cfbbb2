// A key's past: version by version, and line by line.

import { changed } from "../address.js";
import { ask } from "../api.js";
import { h } from "../dom.js";
import { later, windows } from "../loading.js";
import { badge, badges, byline, card, colourOf, facts, hunks, nothing, time, value, writer } from "../parts.js";
import { count, day, moment } from "../words.js";

export function details(version) {
  const decision = (made) => made && [`by ${made.by} under the rule ${made.rule}, `, time(made.at), made.reason && h("q", made.reason)];
  return facts([
    ["Holds from", time(version.valid_from)],
    ["Holds until", version.valid_to && [time(version.valid_to), version.extended_by && `, as moved by ${version.extended_by}`]],
    ["Activity", version.activity],
    ["Sources", version.sources?.map((source) => h("div", source))],
    ["Derived from", version.derived_from.join(", ")],
    ["Contradicts", version.contradicts.join(", ")],
    ["Retracted by", version.retracted_by],
    ["Hidden", decision(version.hidden)],
    ["Erased", decision(version.erased)],
    ["Metadata", version.metadata && h("code", version.metadata)],
    ["SHA-256", version.sha256 && h("code", version.sha256)],
  ].map(([label, content]) => [label, content?.length === 0 ? null : content]));
}

export async function history({ memory, pinned, params, ref }) {
  const { versions, after } = await ask("history", { ...pinned, after: params.after });
  if (!versions.length) return nothing("There are no later versions.");
  const found = versions.findIndex((version) => version.ref === ref);
  const chosen = found < 0 ? versions.length - 1 : found;
  const live = new Set(memory.versions.map((version) => version.ref));
  const row = (version, i) =>
    h(
      `li.${colourOf(version.writer)}`,
      h(
        "a",
        { id: `version-${version.ref}`, href: changed({ ref: version.ref }), "aria-current": i === chosen && "true" },
        h("span.split", h("strong", moment(version.valid_from)), live.has(version.ref) && badge("current", "good")),
        h("span.byline", h("bdi", version.writer), h("span", `version ${version.ref}`), badges(version)),
      ),
    );
  const list = h("ol.timeline", versions.map(row).reverse());
  const paging = (params.after || after !== null) && [
    h("p.quiet", "The history is long, and this is one stretch of it."),
    h("p.byline", params.after && h("a", { href: changed({ after: null, ref: null }) }, "The earliest"), after !== null && h("a", { href: changed({ after, ref: null }) }, "Later versions")),
  ];
  requestAnimationFrame(() => {
    const current = list.querySelector("[aria-current]");
    list.scrollTop = current.parentElement.offsetTop - list.clientHeight / 2;
    if (params.ref && document.activeElement.matches("main")) current.focus({ preventScroll: true });
  });
  const shown = later(() => one({ ...pinned, ref: versions[chosen].ref, before: versions[chosen - 1]?.ref }));
  return h("div.history", card(count(versions.length, "version"), paging, list), shown);
}

async function one(asked) {
  const answer = await ask("version", asked);
  const { version } = answer;
  const whole = h("details", h("summary", "The whole value"), value(version));
  const compared = asked.before && version.text !== null;
  const to = (tab, label) => h("a", { href: changed({ tab, ref: version.ref }) }, label);
  return card(
    compared ? `What changed since version ${asked.before}` : `Version ${version.ref}`,
    byline(version),
    compared ? [hunks(answer), whole] : value(version),
    details(version),
    h("p.byline", to("provenance", "Its provenance"), to("proof", "Its Merkle path")),
  );
}

export function blame({ memory, pinned }) {
  if (memory.conflict) return nothing("Writers disagree, so there is no one text to trace.", "The history shows each version.");
  if (memory.versions.every((version) => version.text === null)) return nothing("This key holds no text at this moment.");
  const row = (run) =>
    h(
      `li.${colourOf(run.writer)}`,
      h("a", { href: changed({ tab: "history", ref: run.ref }), title: run.activity }, writer(run.writer), h("span", `${day(run.valid_from)} · ${run.ref}`)),
      h("div.lines", run.lines.map((line, i) => h("div", { "data-line": run.first + i }, h("span", line || " ")))),
    );
  const fetch = (after) => ask("blame", { ...pinned, after });
  return card("Who brought in each line", windows({ list: h("ol.blame"), fetch, row, empty: nothing("The value is empty.") }));
}
