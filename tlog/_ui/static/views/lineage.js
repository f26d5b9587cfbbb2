// The provenance graph of a version: what it came from above it, and what was built on it below.

import { keyLink } from "../address.js";
import { ask } from "../api.js";
import { fill, h, svg } from "../dom.js";
import { badges, card, colourOf, writer } from "../parts.js";
import { count, day } from "../words.js";

export async function lineage({ pinned, ref }) {
  const { version, ancestors, descendants, partial, scope } = await ask("lineage", { ...pinned, ref });
  const versions = [...ancestors, version, ...descendants];
  const boxes = new Map(versions.map((one) => [one.ref, versionBox(one, one === version)]));
  const edges = versions.flatMap((one) => one.derived_from.filter((from) => boxes.has(from)).map((from) => [boxes.get(from), boxes.get(one.ref)]));
  const rows = ranks(versions).map((row) => row.map((one) => boxes.get(one.ref)));

  const origins = [
    originBox("Written by", writer(version.writer)),
    version.activity && originBox("During", version.activity),
    ...(version.sources ?? []).slice(0, 6).map((source) => originBox("From the source", source)),
  ].filter(Boolean);
  const own = rows.findIndex((row) => row.includes(boxes.get(version.ref)));
  if (own) rows[own - 1].push(...origins);
  else rows.unshift(origins);
  edges.push(...origins.map((box) => [box, boxes.get(version.ref), "said"]));

  const wires = svg("svg", { "aria-hidden": "true" });
  const graph = h("div.graph", wires, rows.map((row) => h("div.rank", row)));
  new ResizeObserver(() => fill(wires, edges.map(wire))).observe(graph);
  const contributors = [...new Set([...ancestors, version].flatMap((one) => one.writer ?? []))];
  return card(
    `Where version ${version.ref} came from, and what was built on it`,
    h("p.quiet", `It derives from ${count(ancestors.length, "version")} shown here, and ${count(descendants.length, "version")} shown here ${descendants.length === 1 ? "derives" : "derive"} from it. Arrows lead from the earlier to the later.`),
    partial && h("p.caution", "Partial: only the nearest versions are drawn. Choose one to go on from there."),
    version.sources?.length > 6 && h("p.caution", `Six of its ${version.sources.length} sources are drawn. The history lists them all.`),
    scope.length > 0 && h("p.caution", `You may read only under ${scope.join(", ")}, so more may have been built on it.`),
    h("div.pan", graph),
    h("p.byline", "Contributors:", contributors.map(writer)),
  );
}

/** Rows in which each version is below all that it derives from. A version can only name earlier entries. */
function ranks(versions) {
  const place = (one) => one.ref.split(".").map(Number);
  const ordered = versions.toSorted((a, b) => place(a)[0] - place(b)[0] || place(a)[1] - place(b)[1]);
  const rank = new Map();
  const rows = [];
  for (const one of ordered) {
    rank.set(one.ref, Math.max(-1, ...one.derived_from.map((from) => rank.get(from) ?? -1)) + 1);
    (rows[rank.get(one.ref)] ??= []).push(one);
  }
  return rows;
}

function versionBox(version, isChosen) {
  if (version.unreadable) return h("div.node.origin", h("strong", `Version ${version.ref}`), h("span", "You may not read it"));
  const from = version.derived_from.length > 0 && h("span.unseen", `derived from ${version.derived_from.join(", ")}`);
  return h(
    `a.node.${colourOf(version.writer)}`,
    { href: keyLink(version.logged_key, { tab: "provenance", ref: version.ref }), "aria-current": isChosen && "true" },
    h("strong", h("bdi", version.key)),
    writer(version.writer),
    h("span", `version ${version.ref} · ${day(version.logged_at)}`),
    badges(version),
    from,
  );
}

function originBox(label, content) {
  return h("div.node.origin", h("span", label), h("strong", content));
}

function wire([from, to, kind = "derived"]) {
  const [x1, y1] = [from.offsetLeft + from.offsetWidth / 2, from.offsetTop + from.offsetHeight];
  const [x2, y2] = [to.offsetLeft + to.offsetWidth / 2, to.offsetTop];
  const middle = (y1 + y2 - 8) / 2;
  return [
    svg(`path.${kind}`, { d: `M${x1} ${y1}C${x1} ${middle} ${x2} ${middle} ${x2} ${y2 - 8}` }),
    svg("polygon", { points: `${x2 - 5},${y2 - 9} ${x2 + 5},${y2 - 9} ${x2},${y2 - 1}` }),
  ];
}
