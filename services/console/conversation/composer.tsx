/** The box in which a turn is written. What it holds is kept, for this user, until the gateway has accepted it. */
import { ArrowUp, ListChecks, Paperclip, X } from "lucide-react";
import { type ReactNode, type SyntheticEvent, useEffect, useRef } from "react";
import { useAccount } from "../data/account.js";
import { randomId } from "../data/api.js";
import { type ComponentRef, hasModel, isSameComponent, type Prompt } from "../data/runs.js";
import { useStored } from "../data/stored.js";
import { Button } from "../ui/button.js";
import { Form, Select } from "../ui/form.js";
import { bytes } from "../ui/format.js";

interface Draft {
  readonly message: string;
  /** Absent while the user has not chosen one. */
  readonly component?: ComponentRef;
  readonly plans?: boolean;
  readonly key: string;
}

const BLANK: Draft = { message: "", key: "" };
const NO_FILES: readonly File[] = [];
const hasKeyboard = matchMedia("(pointer: fine), (pointer: none)");

export interface Written {
  readonly component: ComponentRef | undefined;
  /** It has attachments or asks for a plan, which a running turn cannot take. */
  readonly needsOwnTurn: boolean;
}

export interface Delivery {
  readonly send: (prompt: Prompt) => Promise<unknown>;
  readonly verb: string;
  /** What sending will do, if that is not simply to start a turn. */
  readonly hint?: string;
  /** Lets the user have it delivered otherwise. */
  readonly choice?: ReactNode;
}

interface Props {
  readonly draftName: string;
  /** What the session has been using. Null while that is not known yet. */
  readonly usual?: ComponentRef | null;
  readonly deliveryOf: (written: Written) => Delivery;
  readonly onTyping?: (component: ComponentRef | undefined) => void;
  readonly controls?: ReactNode;
  readonly children?: ReactNode;
}

export function Composer({ draftName, usual, deliveryOf, onTyping, controls, children }: Props): ReactNode {
  const { components } = useAccount();
  const [draft, changeDraft] = useStored(`draft ${draftName}`, BLANK);
  // Apart from the text, so that a keystroke does not store them again.
  const [files, changeFiles] = useStored(`files ${draftName}`, NO_FILES);
  const box = useRef<HTMLTextAreaElement>(null);
  const picker = useRef<HTMLInputElement>(null);
  useEffect(() => {
    if (hasKeyboard.matches) box.current?.focus();
  }, []);

  // An agent that is no longer listed is never replaced by another without the user's choosing.
  const wanted = draft.component ?? (usual === undefined ? components[0] : usual);
  const chosen = components.findIndex((one) => isSameComponent(one, wanted ?? undefined));
  const options = components.map(
    ({ type, id, name = id }, at) => [`${at}`, type === "agent" ? name : `${name} (${type})`] as const,
  );
  const canPlan = Boolean(wanted && hasModel(components, wanted));
  const plans = canPlan && Boolean(draft.plans);
  const { send, verb, hint, choice } = deliveryOf({
    component: wanted ?? undefined,
    needsOwnTurn: plans || files.length > 0,
  });
  const edit = (changes: Partial<Draft>): void => changeDraft((now) => ({ ...now, ...changes, key: randomId() }));
  const attach = (next: readonly File[]): void => {
    changeFiles(() => (next.length > 0 ? next : NO_FILES));
    edit({});
  };
  const take = (event: SyntheticEvent, { files: given }: DataTransfer): void => {
    if (given.length === 0) return;
    event.preventDefault();
    attach([...files, ...given]);
  };

  const submit = async (): Promise<void> => {
    const { message, key } = draft;
    box.current?.focus();
    if (message.trim() === "") return;
    if (wanted === null) throw new Error("The session is still loading. Send it again in a moment.");
    if (!wanted) throw new Error("Your token lists no agents. It needs the scope agents:read.");
    const fields = { plan: plans || undefined, questions: canPlan || undefined };
    await send({ component: { type: wanted.type, id: wanted.id }, message, files, options: fields, key });
    // The user may have typed on meanwhile.
    changeDraft((now) => {
      const rest = now.message.startsWith(message) ? now.message.slice(message.length) : now.message;
      return { ...now, message: rest, plans: false, key: randomId() };
    });
    changeFiles((now) => (now === files ? NO_FILES : now.filter((file) => !files.includes(file))));
  };

  return (
    <Form className="composer" action={submit}>
      {files.length > 0 && (
        <div className="row">
          {files.map((file, at) => (
            <Button
              key={at}
              className="chip"
              label={`Remove ${file.name}`}
              action={() => attach(files.toSpliced(at, 1))}
            >
              <span className="clip">{file.name}</span> {bytes(file.size)} <X />
            </Button>
          ))}
        </div>
      )}
      <textarea
        ref={box}
        rows={1}
        aria-label="Message"
        placeholder={components[chosen]?.harness === "shell" ? "Run a bash script…" : "Describe what you want done…"}
        value={draft.message}
        onChange={({ target }) => {
          edit({ message: target.value });
          onTyping?.(wanted ?? undefined);
        }}
        onPaste={(event) => take(event, event.clipboardData)}
        onDrop={(event) => take(event, event.dataTransfer)}
        onKeyDown={(event) => {
          if (event.key !== "Enter" || event.shiftKey || event.nativeEvent.isComposing || !hasKeyboard.matches) return;
          event.preventDefault();
          event.currentTarget.form?.requestSubmit();
        }}
      />
      <input
        ref={picker}
        type="file"
        multiple
        hidden
        onChange={({ target }) => {
          attach([...files, ...(target.files ?? [])]);
          target.value = "";
        }}
      />
      {hint && (
        <p className="facts hint" role="status">
          {hint}
        </p>
      )}
      <div className="row controls">
        <Button className="quiet icon" label="Attach files" action={() => picker.current?.click()}>
          <Paperclip />
        </Button>
        <Select
          label="Agent"
          className="quiet"
          options={chosen < 0 ? [["-1", wanted?.id ?? "…"], ...options] : options}
          value={chosen}
          onChange={(at) => edit({ component: components[Number(at)] })}
        />
        {canPlan && !choice && (
          <Button className="quiet" label="Plan first" aria-pressed={plans} action={() => edit({ plans: !plans })}>
            <ListChecks /> <span className="wide-only">Plan first</span>
          </Button>
        )}
        <span className="grow" />
        {choice}
        {controls}
        <button type="submit" className="primary" aria-label={verb}>
          <span className="wide-only">{verb}</span> <ArrowUp />
        </button>
      </div>
      {children}
    </Form>
  );
}
