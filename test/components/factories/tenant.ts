import type { WorkflowFactory } from "../../../shared/components/factory.js";

const build: WorkflowFactory<{ word: string; confirm: boolean }> = ({ user_id, input, trusted }) => {
  if (trusted.claims.plan === "free")
    throw Object.assign(new Error("Upgrade first."), { name: "FactoryPermissionError" });
  const said = [user_id, input.word, trusted.claims.plan, trusted.scopes].join(" ");
  const nonce = Math.random();
  return {
    steps: [
      { name: "first", agent: "shell", message: `echo ${nonce} > nonce`, confirm: input.confirm },
      { name: "second", agent: "shell", message: `[ $(cat nonce) = ${nonce} ] && echo ${said}` },
    ],
  };
};

export default build;
