/** One tool call: a line that opens to its arguments and its result. */
import { Check, ChevronRight, LoaderCircle } from "lucide-react";
import { lazy, type ReactNode, useMemo, useState } from "react";
import type { Tool } from "../../../schemas/run-events.js";
import { editsOf, inWorkspace } from "../diff/edits.js";
import type { Call } from "../fold/transcript.js";
import { CodeBlock } from "../text/code.js";
import { Markdown, Printed } from "../text/markdown.js";
import { firstLine } from "../ui/format.js";
import { Part } from "../ui/states.js";
import { Badge } from "../ui/status.js";
import { plainName } from "./tool-names.js";

const EditView = lazy(() => import("../diff/edit-view.js"));
/** An edit of up to this size is shown without being asked for. */
const SMALL_EDIT_CHARS = 1500;

const STATES: Record<Call["state"], ReactNode> = {
  running: <LoaderCircle className="spin" aria-label="running" role="img" />,
  done: <Check aria-label="done" role="img" />,
  waiting: <Badge tone="warn">waiting</Badge>,
  failed: <Badge tone="bad">failed</Badge>,
  denied: <Badge>denied</Badge>,
  interrupted: <Badge>not finished</Badge>,
};

export function planOf({ tool_name, tool_args }: Tool): string | undefined {
  return tool_name === "ExitPlanMode" ? String(tool_args.plan ?? "") : undefined;
}

export function toolNameOf(tool: Tool): string {
  return tool.user_feedback_schema ? "Question" : plainName(tool.tool_name);
}

export function gistOf(tool: Tool): string {
  const asked = tool.user_feedback_schema?.map(
    ({ question, selected_options }) => `${question} ${selected_options?.join(", ") ?? ""}`,
  );
  if (asked) return asked.join(" · ");
  const { command, file_path, pattern, title, description } = tool.tool_args;
  const paths = [...new Set(editsOf(tool).map(({ path }) => path))].join(", ");
  const all = [paths, command, file_path, pattern, title, description, ...Object.values(tool.tool_args)];
  return firstLine(inWorkspace(all.find((one) => typeof one === "string" && one !== "") ?? ""), 200);
}

/** All that a call asks for, so that nobody approves what they were not shown. */
export function Arguments({ tool }: { tool: Tool }): ReactNode {
  const edits = useMemo(() => editsOf(tool), [tool]);
  const { command, ...rest } = tool.tool_args;
  const plan = planOf(tool);
  if (plan !== undefined) return <Markdown text={plan} />;
  if (edits.length > 0)
    return (
      <Part>
        {tool.tool_args.replace_all === true && <p className="facts">Wherever this text occurs in the file:</p>}
        <EditView edits={edits} />
      </Part>
    );
  const others = typeof command === "string" ? rest : tool.tool_args;
  return (
    <>
      {typeof command === "string" && <CodeBlock text={command} language="bash" />}
      {Object.keys(others).length > 0 && <CodeBlock text={JSON.stringify(others, null, 2)} language="json" />}
    </>
  );
}

export function CallCard({ call: { tool, state } }: { call: Call }): ReactNode {
  const [choice, setChoice] = useState<boolean>();
  const isEdit = editsOf(tool).length > 0;
  const isOpen = choice ?? (isEdit && state === "done" && JSON.stringify(tool.tool_args).length <= SMALL_EDIT_CHARS);
  return (
    <div className="call" data-state={state}>
      <button type="button" aria-expanded={isOpen} onClick={() => setChoice(!isOpen)}>
        <ChevronRight className="chevron" />
        <strong>{toolNameOf(tool)}</strong>
        <code className="clip grow">{gistOf(tool)}</code>
        {STATES[state]}
      </button>
      {isOpen && (
        <div className="call-body">
          <Arguments tool={tool} />
          {tool.confirmation_note && <p className="facts">Note: {tool.confirmation_note}</p>}
          {tool.result && !(isEdit && state === "done") && <Printed text={tool.result} />}
        </div>
      )}
    </div>
  );
}
