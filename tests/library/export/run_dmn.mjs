// Reads {xml, records} and prints each record's result. dmn-moddle parses, and feelin evaluates every expression and cell.
import { readFileSync } from "node:fs";
import { DmnModdle } from "dmn-moddle";
import { evaluate, unaryTest } from "feelin";

const { xml, records } = JSON.parse(readFileSync(0, "utf8"));
const { rootElement, warnings } = await new DmnModdle().fromXML(xml);
if (warnings.length) throw new Error(warnings[0].message);
const inputNames = rootElement.drgElement.filter((element) => element.$type === "dmn:InputData").map((element) => element.name);
const table = rootElement.drgElement.find((element) => element.$type === "dmn:Decision").decisionLogic;
if (table.hitPolicy !== "FIRST") throw new Error(table.hitPolicy);

// Parsing takes most of the time, so each input expression is parsed once, as a function of the inputs.
const readers = table.input.map(({ inputExpression: { text } }) => evaluate(`function(${inputNames}) ${text}`).value);
const cellResults = new Map();
function matchesCell(cell, value) {
  const key = JSON.stringify([cell, value]);
  if (!cellResults.has(key)) cellResults.set(key, cell === "-" || unaryTest(cell, { "?": value }).value === true);
  return cellResults.get(key);
}

const results = records.map((record) => {
  const values = readers.map((read) => read.invoke(inputNames.map((name) => record[name] ?? null)));
  const rule = table.rule.find(({ inputEntry }) => inputEntry.every(({ text }, i) => matchesCell(text, values[i])));
  return rule && Object.fromEntries(table.output.map(({ name }, i) => [name, evaluate(rule.outputEntry[i].text).value]));
});
console.log(JSON.stringify(results));
