import type { ReactNode } from "react";
import { useAccount } from "../data/account.js";
import type { ComponentRef } from "../data/runs.js";
import { SelectField } from "./form.js";

/** A form's field `component`. `componentIn` reads its value. */
export function ComponentSelect({ chosen }: { chosen?: ComponentRef }): ReactNode {
  const valueOfOne = ({ type, id }: ComponentRef): string => JSON.stringify({ type, id });
  const options = useAccount().components.map(
    ({ type, id, name = id }) => [valueOfOne({ type, id }), type === "agent" ? name : `${name} (${type})`] as const,
  );
  return (
    <SelectField
      label="Agent"
      name="component"
      required
      options={options}
      defaultValue={chosen && valueOfOne(chosen)}
    />
  );
}

export function componentIn(value = ""): ComponentRef {
  return JSON.parse(value);
}
