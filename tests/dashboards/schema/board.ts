// Grafana's types, arranged so that a dashboard's JSON can be checked as a literal.
import type * as grafana from "@grafana/schema";
import type * as stat from "@grafana/schema/dist/types/raw/composable/stat/panelcfg/x/StatPanelCfg_types.gen.d.ts";
import type * as timeline from "@grafana/schema/dist/types/raw/composable/statetimeline/panelcfg/x/StateTimelinePanelCfg_types.gen.d.ts";
import type * as table from "@grafana/schema/dist/types/raw/composable/table/panelcfg/x/TablePanelCfg_types.gen.d.ts";
import type * as timeseries from "@grafana/schema/dist/types/raw/composable/timeseries/panelcfg/x/TimeSeriesPanelCfg_types.gen.d.ts";

// JSON holds an enum's value, not its member.
type Json<T> = T extends string ? `${T}` : T extends object ? { [Key in keyof T]: Json<T[Key]> } : T;

type Panel<Type, Options, Custom> = Omit<grafana.Panel, "type" | "options" | "fieldConfig"> & {
  type: Type;
  options: Options;
  fieldConfig: Omit<grafana.FieldConfigSource, "defaults"> & {
    // Grafana fills in the custom settings that a panel leaves out.
    defaults: Omit<grafana.FieldConfig, "custom"> & { custom?: Partial<Custom> };
  };
};

// The schema leaves an annotation open to its data source's own keys. These are Prometheus's.
type Annotation = grafana.AnnotationQuery & { expr: string; step: string; titleFormat: string };

export type Board = Json<
  Omit<grafana.Dashboard, "panels" | "annotations"> & {
    annotations: { list?: Annotation[] };
    panels: Array<
      | grafana.RowPanel
      | Panel<"stat", stat.Options, {}>
      | Panel<"state-timeline", timeline.Options, timeline.FieldConfig>
      | Panel<"table", table.Options, table.FieldConfig>
      | Panel<"timeseries", timeseries.Options, timeseries.FieldConfig>
    >;
  }
>;
