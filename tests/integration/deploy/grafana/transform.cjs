// Applies a panel's transformations with Grafana's own library.
//
// Input: {"transformations": [...], "replies": {refId: the `result` of an instant query}}.
// Output: [{"refId", "rows": [{display name: value}]}], one element per resulting data frame.

const { readFileSync } = require("node:fs");
const { JSDOM } = require("jsdom");

// The library reads these globals when it is loaded.
const { window } = new JSDOM("", { url: "http://localhost/" });
Object.assign(globalThis, { window, document: window.document });
const grafana = require("@grafana/data");
const { lastValueFrom } = require("rxjs");

grafana.standardTransformersRegistry.setInit(() => Object.values(grafana.standardTransformers).map(
  (transformer) => ({ id: transformer.id, name: transformer.name, transformation: async () => transformer }),
).filter(({ id }, index, items) => items.findIndex((item) => item.id === id) === index));

// Returns the frame of the Prometheus data source's table format: time, labels, and the value.
function createTableFrame(refId, series, hasSeveralQueries) {
  const labels = [...new Set(series.flatMap(({ metric }) => Object.keys(metric)))].sort();
  const createField = (name, type, getValue) => ({ name, type, values: series.map(getValue) });
  return grafana.createDataFrame({
    refId,
    fields: [
      createField("Time", "time", ({ value }) => 1000 * value[0]),
      ...labels.map((label) => createField(label, "string", ({ metric }) => metric[label] ?? "")),
      createField(hasSeveralQueries ? `Value #${refId}` : "Value", "number", ({ value }) => Number(value[1])),
    ],
  });
}

async function printFrames({ transformations, replies }) {
  // The library would skip an unknown transformation; `get` throws.
  for (const { id } of transformations) grafana.standardTransformersRegistry.get(id);
  const results = Object.entries(replies).filter(([, series]) => series.length);
  const input = results.map(([refId, series]) => createTableFrame(refId, series, results.length > 1));
  const frames = await lastValueFrom(grafana.transformDataFrame(transformations, input));
  const listRows = (frame) => Array.from({ length: frame.length }, (_, index) => Object.fromEntries(
    frame.fields.map((field) => [grafana.getFieldDisplayName(field, frame), field.values[index] ?? null])));
  console.log(JSON.stringify(frames.map((frame) => ({ refId: frame.refId, rows: listRows(frame) }))));
}

printFrames(JSON.parse(readFileSync(0, "utf8")));
