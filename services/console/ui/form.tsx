import { type ComponentProps, type ReactNode, useState } from "react";
import { messageOf } from "./format.js";

export type Fields = Partial<Record<string, string>>;

interface FormProps extends Omit<ComponentProps<"form">, "action"> {
  readonly action: (fields: Fields, form: HTMLFormElement) => unknown;
}

/** Sends once at a time. A failure is shown in place, and what was typed stays. */
export function Form({ action, children, ...rest }: FormProps): ReactNode {
  const [isBusy, setBusy] = useState(false);
  const [problem, setProblem] = useState<string>();
  const submit = async (form: HTMLFormElement): Promise<void> => {
    setBusy(true);
    setProblem(undefined);
    try {
      await action(Object.fromEntries(new FormData(form)) as Fields, form);
    } catch (error) {
      setProblem(messageOf(error));
    } finally {
      setBusy(false);
    }
  };
  return (
    <form
      {...rest}
      aria-busy={isBusy}
      onSubmit={(event) => {
        event.preventDefault();
        event.stopPropagation();
        if (!isBusy) void submit(event.currentTarget);
      }}
    >
      {children}
      {problem && (
        <p className="problem" role="alert">
          {problem}
        </p>
      )}
    </form>
  );
}

export function Field({ label, ...input }: { label: string } & ComponentProps<"input">): ReactNode {
  return (
    <label className="field">
      <span>{label}</span>
      <input autoComplete="off" {...input} />
    </label>
  );
}

interface SelectProps extends Omit<ComponentProps<"select">, "onChange"> {
  readonly label: string;
  readonly options: ReadonlyArray<readonly [value: string, text: string]>;
  readonly onChange?: (value: string) => void;
}

export function Select({ label, options, onChange, ...rest }: SelectProps): ReactNode {
  return (
    <select aria-label={label} title={label} onChange={({ target }) => onChange?.(target.value)} {...rest}>
      {options.map(([value, text]) => (
        <option key={value} value={value}>
          {text}
        </option>
      ))}
    </select>
  );
}

export function TextField({ label, ...textarea }: { label: string } & ComponentProps<"textarea">): ReactNode {
  return (
    <div className="field">
      <span>{label}</span>
      <textarea aria-label={label} rows={4} {...textarea} />
    </div>
  );
}

export function SelectField(props: SelectProps): ReactNode {
  return (
    <div className="field">
      <span>{props.label}</span>
      <Select {...props} />
    </div>
  );
}
