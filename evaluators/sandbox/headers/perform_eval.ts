type Run = {
  inputs: Record<string, any>; // The input if it is an object, else { input: value }
  outputs: Record<string, any>; // The output if it is an object, else { output: value }
  id: string | null; // The span's id
  trace_id: string | null; // The trace's id
  name: string | null; // The observation's name
  run_type: string; // llm, tool, retriever, embedding or chain
  error: string | null; // The status message of a failed run
  tags: string[]; // The trace's tags
  extra: { metadata: Record<string, any> }; // Holds the metadata that the application set
  start_time: string | null; // ISO 8601
  end_time: string | null; // ISO 8601
  events: Record<string, any>[]; // The span's events
  prompt_tokens: number | null; // Input tokens
  completion_tokens: number | null; // Output tokens
  total_tokens: number | null; // All tokens
  total_cost: number | null; // In US dollars; null if unknown
  child_runs: Run[]; // For trace and session rules: the other runs, oldest first
};

type Example = {
  inputs: Record<string, any>; // The dataset item's input
  outputs: Record<string, any>; // Its expected output
  metadata: Record<string, any>; // Its metadata
};
