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
  child_runs: Run[]; // The runs within this one, oldest first
  status: string; // success or error
  parent_run_id: string | null; // null for a root
  first_token_time: string | null; // ISO 8601, for a streamed answer
  feedback_stats: Record<string, any> | null; // For each score's name: n, avg and values
  attachments: Record<string, any>; // For each name: mime_type, and a data URI as presigned_url
};

type Example = {
  inputs: Record<string, any>; // The dataset item's input
  outputs: Record<string, any>; // Its expected output
  metadata: Record<string, any>; // Its metadata
  attachments: Record<string, any>; // For each name: mime_type, and a data URI as presigned_url
};
