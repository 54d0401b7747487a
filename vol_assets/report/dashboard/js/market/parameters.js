// The parameters of Heston or Heston++: the day's, and their history with standard errors.

import { openDay } from "market/overview";
import { clamp } from "model/numbers";
import { byId, choice, showFigures } from "ui/dom";
import * as format from "ui/format";
import { addHistory, errorBand, markers, series } from "ui/history";
import { MODELS, chosenMark, previousMark } from "ui/marks";
import { PERCENT_AXIS } from "ui/plots";

let wanted = "heston";

const hasFit = (name) => Number.isFinite(chosenMark[`${MODELS[name].prefix}rmse_bp`]);
const model = () => (hasFit(wanted) ? wanted : "heston");
const column = (mark, name) => mark?.[MODELS[model()].prefix + name];
const isLoose = (mark, name) => format.listOf(column(mark, "unidentified")).includes(name);

const positive = (value) => Math.max(value, 0);
const asVol = (variance) => Math.sqrt(positive(variance));

function panel(key, title, scale, yaxis) {
  const shifted = (errors) => (mark) => {
    const value = column(mark, key) + (errors && errors * column(mark, `${key}_se`));
    return Number.isFinite(value) ? scale(value) : NaN;
  };
  function traces(marks) {
    const { tone } = MODELS[model()];
    const loose = marks.filter((mark) => isLoose(mark, key));
    return [
      errorBand(marks, shifted(-2), shifted(2), tone),
      ...series("mark", marks, shifted(0), tone),
      markers("unidentified", loose, shifted(0), "yellow", { symbol: "x-thin-open", size: 7 }),
    ];
  }
  return { key, title, traces, yaxis: { rangemode: "nonnegative", ...yaxis } };
}

const drawHistory = addHistory(
  "parameters",
  [
    panel("v0", "√v₀ spot vol", asVol, PERCENT_AXIS),
    panel("theta", "√θ long-run vol", asVol, PERCENT_AXIS),
    panel("kappa", format.paramLabel("kappa"), positive),
    panel("xi", format.paramLabel("xi"), positive),
    panel("rho", format.paramLabel("rho"), (value) => clamp(value, -1, 1), { rangemode: "normal" }),
    panel("rmse_bp", "RMSE, bp", positive),
  ],
  openDay,
);

const labels = { heston: MODELS.heston.label, heston_pp: MODELS.heston_pp.label };
const picker = choice("parameters-model", "Model", labels, (name) => {
  wanted = name;
  showParameters(chosenMark);
});
byId("parameters-model").append(picker.node);

export function showParameters(mark) {
  function change(name, digits) {
    const move = column(mark, name) - column(previousMark(mark), name);
    return Number.isFinite(move) && format.signed(move, digits);
  }
  const parameters = Object.entries(format.PARAMS).map(([name, { digits }]) => {
    const [value, error] = [name, `${name}_se`].map((each) => column(mark, each));
    const notes = [
      Number.isFinite(error) && `± ${format.significant(error, 2)}`,
      isLoose(mark, name) && (mark.prior ? "decided by the prior" : "unidentified"),
      ["v0", "theta"].includes(name) && `${format.percent(Math.sqrt(value))} vol`,
    ];
    return {
      key: name,
      label: format.paramLabel(name),
      value: format.paramValue(name, value),
      change: change(name, digits),
      note: notes.filter(Boolean).join(" · "),
    };
  });
  const rmse = {
    key: "rmse",
    label: "RMSE",
    value: format.bp(column(mark, "rmse_bp")),
    change: change("rmse_bp", 1),
    note: format.counted(mark.n_quotes, "quote"),
  };
  picker.show(model(), hasFit);
  showFigures("mark-figures", [...parameters, rmse]);
  drawHistory(mark.ticker.marks, mark.trade_date);
}
