type ToolCall = {
  id: string; // The provider's id for the call
  name: string; // The tool's name
  arguments: any; // Decoded if valid JSON, else the text
  type: string; // The provider's kind of call
  index: number; // Its position among the calls
};

type Message = {
  role: "system" | "user" | "assistant" | "tool"; // Who speaks
  text: string; // Its text parts, joined
  toolCalls: ToolCall[]; // The tools that it asks for
};

type ToolRun = {
  name: string; // The tool's name
  arguments: any; // Decoded if valid JSON, else the text
  result: any; // What the tool returned; null if unknown
  error: string | null; // Why it failed
};

type ObservationContext = {
  input: any; // Decoded if JSON, else the text
  output: any; // Decoded if JSON, else the text
  metadata: any; // What the application set
  toolCalls: ToolCall[]; // The calls in the output
  inputText: string | null; // The input as sent
  outputText: string | null; // The output as sent
  id: string | null; // The span's id
  traceId: string | null; // The trace's id
  name: string | null; // The observation's name
  type: string | null; // GENERATION, TOOL, SPAN and so on
  model: string | null; // The model that was called
  level: string | null; // DEBUG, DEFAULT, WARNING or ERROR
  latencyMs: number | null; // From start to end
  usage: Record<string, number>; // Tokens: input, output, total
  cost: number | null; // In US dollars; null if unknown
  userId: string | null; // The application's user
  sessionId: string | null; // The conversation
  tags: string[]; // The trace's tags
  parentId: string | null; // The parent span's id
  startTime: string | null; // In ISO 8601
  statusMessage: string | null; // What went wrong
  reply: string | null; // The last assistant message's text; null without an output
  question: string | null; // The last user message's text
  messages: Message[]; // The input's, then the output's
};

type ExperimentContext = {
  itemExpectedOutput: any; // The dataset item's expected output
  itemMetadata: any; // The dataset item's metadata
  expectedReply: string | null; // The expected output, read like a reply
};

type EvaluationContext = {
  observation: ObservationContext; // What is being scored
  experiment?: ExperimentContext; // Undefined outside an experiment
  trace?: ObservationContext[]; // For traces, sessions and experiments, oldest first
  conversation: Message[]; // Each message once, oldest first
  trajectory: ToolRun[]; // Each use of a tool once, in order
  reply: string | null; // The observation's; for a trace or session, its last
  question: string | null; // The observation's; for a trace or session, its last
  parameters: Record<string, any>; // The defaults, or what a rule or batch sets
};

type Score = {
  name: string; // What the score is called in lists and charts
  value: number | boolean | string; // A number, a boolean or a label
  dataType?: "NUMERIC" | "BOOLEAN" | "CATEGORICAL" | "TEXT"; // Else inferred from the value
  comment?: string | null; // Why it got this value
  configId?: string | null; // A score config that it must satisfy
  metadata?: Record<string, unknown>; // Anything else worth keeping
};

type EvaluationResult = {
  scores: Score[]; // At least one, unless skipped
  skipped?: string; // Why there is nothing to score
};
