// Loaded before the command line, which then prints the help of all its commands as JSON, and runs none.
import { createRequire } from "node:module";

const { Command } = createRequire(process.argv[1])("commander");

const pagesOf = (command, words) => [
  [words.join(" "), command.helpInformation()],
  ...command.commands.flatMap((below) => pagesOf(below, [...words, below.name()])),
];

Command.prototype.parseAsync = async function () {
  console.log(JSON.stringify(Object.fromEntries(pagesOf(this, []))));
};
