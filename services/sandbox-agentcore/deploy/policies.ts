/** The names and the IAM policies of one deployment on AgentCore. */

export interface Place {
  readonly partition: string;
  readonly region: string;
  readonly account: string;
  /** The runtime's name, from which the others follow. */
  readonly name: string;
}

export interface Policy {
  readonly Version: "2012-10-17";
  readonly Statement: readonly object[];
}

/** What a runtime, a repository and a role all allow in a name. */
export const NAME_PATTERN = /^(?=.{1,28}$)[a-z][a-z0-9]*(_[a-z0-9]+)*$/;
export const POLICY_NAME = "turnkeep-runtime";
/** Nothing without this tag is changed or deleted. */
export const OWN_TAG = { Key: "turnkeep:managed", Value: "true" };

export function repositoryName({ name }: Place): string {
  return `turnkeep-agentcore/${name}`;
}

/** Roles are global, and runtimes are not. */
export function roleName({ name, region }: Place): string {
  return `turnkeep-agentcore-${name}-${region}`;
}

export function roleArn(place: Place): string {
  return `arn:${place.partition}:iam::${place.account}:role/${roleName(place)}`;
}

function arn({ partition, region, account }: Place, service: string, resource: string): string {
  return `arn:${partition}:${service}:${region}:${account}:${resource}`;
}

function policy(...Statement: object[]): Policy {
  return { Version: "2012-10-17", Statement };
}

export function trustPolicy(place: Place): Policy {
  return policy({
    Effect: "Allow",
    Principal: { Service: "bedrock-agentcore.amazonaws.com" },
    Action: "sts:AssumeRole",
    Condition: {
      StringEquals: { "aws:SourceAccount": place.account },
      ArnLike: { "aws:SourceArn": arn(place, "bedrock-agentcore", "*") },
    },
  });
}

/** Any process in a microVM can take this role, the agent included. */
export function executionPolicy(place: Place): Policy {
  const logGroups = arn(place, "logs", `log-group:/aws/bedrock-agentcore/runtimes/${place.name}-*`);
  return policy(
    { Effect: "Allow", Action: ["ecr:GetAuthorizationToken"], Resource: "*" },
    {
      Effect: "Allow",
      Action: ["ecr:BatchGetImage", "ecr:GetDownloadUrlForLayer"],
      Resource: arn(place, "ecr", `repository/${repositoryName(place)}`),
    },
    {
      Effect: "Allow",
      Action: ["logs:CreateLogGroup", "logs:CreateLogStream", "logs:DescribeLogStreams", "logs:PutLogEvents"],
      Resource: logGroups,
    },
    { Effect: "Allow", Action: ["logs:DescribeLogGroups"], Resource: arn(place, "logs", "log-group:*") },
    // A denial also holds against a bucket policy that would let the role in.
    { Effect: "Deny", Action: ["s3:*", "bedrock-agentcore:Invoke*", "sts:AssumeRole"], Resource: "*" },
  );
}

export function workerPolicy(runtimeArn: string): Policy {
  return policy({
    Effect: "Allow",
    Action: ["bedrock-agentcore:InvokeAgentRuntime", "bedrock-agentcore:StopRuntimeSession"],
    Resource: [runtimeArn, `${runtimeArn}/runtime-endpoint/DEFAULT`],
  });
}
