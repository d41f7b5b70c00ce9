// What Grafana shows in a panel, worked out by its own library from Prometheus's answers.
// Only the two things that live in Grafana's server are written here: the frames, and the list of options.
import * as grafana from "@grafana/data";
import { lastValueFrom } from "rxjs";

const theme = grafana.createTheme({ colors: { mode: "dark" } });
const OPTIONS = ["unit", "decimals", "min", "max", "noValue", "color", "mappings", "thresholds", "links"];
const CUSTOM_OPTIONS = ["cellOptions", "lineStyle"];
const option = (id, path, isCustom) => ({ id, path, isCustom, process: (value) => value, shouldApply: () => true });
const options = new grafana.FieldConfigOptionsRegistry(() => [
  ...OPTIONS.map((name) => option(name, name, false)),
  ...CUSTOM_OPTIONS.map((name) => option(`custom.${name}`, name, true)),
]);
grafana.standardTransformersRegistry.setInit(() =>
  [...new Set(Object.values(grafana.standardTransformers))].map((each) => ({ id: each.id, name: each.id, transformation: each })),
);

function seriesFrames(target, answer) {
  return answer.map(({ metric, value, values = [value] }) => {
    const legend = target.legendFormat?.replace(/{{(\w+)}}/g, (_, label) => metric[label] ?? "");
    return grafana.createDataFrame({
      refId: target.refId,
      fields: [
        { name: "Time", type: "time", values: values.map(([at]) => at * 1000) },
        { name: "Value", type: "number", labels: metric, config: { displayNameFromDS: legend || undefined }, values: values.map(([, text]) => Number(text)) },
      ],
    });
  });
}

function tableFrames(target, answer, queries) {
  const labels = [...new Set(answer.flatMap(({ metric }) => Object.keys(metric)))].sort();
  const fields = [
    { name: "Time", type: "time", values: answer.map(({ value }) => value[0] * 1000) },
    ...labels.map((name) => ({ name, type: "string", values: answer.map(({ metric }) => metric[name] ?? "") })),
    { name: queries > 1 ? `Value #${target.refId}` : "Value", type: "number", values: answer.map(({ value }) => Number(value[1])) },
  ];
  return answer.length ? [grafana.createDataFrame({ refId: target.refId, fields })] : [];
}

const hex = (colour) => colour && grafana.colorManipulator.asHexString(colour);
window.colourOf = (name) => hex(theme.visualization.getColorByName(name));

window.show = async (panel, answers) => {
  const frames = panel.targets.flatMap((target, number) =>
    (target.format === "table" ? tableFrames : seriesFrames)(target, answers[number], answers.length),
  );
  const common = { fieldConfig: panel.fieldConfig, theme, replaceVariables: (text) => text };
  const transformed = await lastValueFrom(grafana.transformDataFrame(panel.transformations ?? [], frames));
  const data = grafana.applyFieldOverrides({ ...common, data: transformed, fieldConfigRegistry: options });
  const shown = (value) => [grafana.formattedValueToString(value), hex(value.color)];
  if (panel.type === "stat") {
    const tiles = grafana.getFieldDisplayValues({ ...common, data, reduceOptions: panel.options.reduceOptions });
    return tiles.map(({ display }) => ({ name: display.title ?? "", cells: [shown(display)] }));
  }
  const columns = data.flatMap((frame) => frame.fields.map((field) => [field, frame]));
  return columns
    .filter(([field]) => field.type !== "time")
    .map(([field, frame]) => ({
      name: grafana.getFieldDisplayName(field, frame, data),
      cells: field.values.map((value) => shown(field.display(value))),
    }));
};
