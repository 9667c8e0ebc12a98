# Release 0.2.0, as tests/surface.py describes it.
AdgtkError: null
Answer: [text='', usage=None]
Answer.finish_reason: null
Answer.reply: null
Answer.text: null
Answer.tool_calls: null
Answer.usage: null
Blueprint: ['*', schema_version=1, version='', description='', type='configuration', factory_id='agent-task', 'init_config={}',
  'inputs=[]', agent=None, runtime=None, dataset=None, 'factors={}', repetitions=1, stop_early=None, seed=0, timeout_seconds=None,
  retries=0, 'reuse=[]', 'isolation={}', 'evaluators=[]', 'metrics=[]', 'required_capabilities=[]', 'prices={}',
  'limits={}', 'secrets=[]']
Blueprint.agent: null
Blueprint.dataset: null
Blueprint.description: null
Blueprint.evaluators: null
Blueprint.factors: null
Blueprint.factory_id: null
Blueprint.init_config: null
Blueprint.inputs: null
Blueprint.isolation: null
Blueprint.limits: null
Blueprint.metrics: null
Blueprint.parse: [data]
Blueprint.prices: null
Blueprint.repetitions: null
Blueprint.required_capabilities: null
Blueprint.retries: null
Blueprint.reuse: null
Blueprint.runtime: null
Blueprint.schema_version: null
Blueprint.secrets: null
Blueprint.seed: null
Blueprint.stop_early: null
Blueprint.timeout_seconds: null
Blueprint.to_dict: []
Blueprint.type: null
Blueprint.version: null
BlueprintQuestion: [attribute, question, entry_type='str', helper=None, group=None, choices=, default_value=None,
  min_value=None, max_value=None]
BlueprintQuestion.attribute: null
BlueprintQuestion.bool_field: null
BlueprintQuestion.choices: null
BlueprintQuestion.default_value: null
BlueprintQuestion.entry_type: null
BlueprintQuestion.expand_field: null
BlueprintQuestion.float_field: null
BlueprintQuestion.group: null
BlueprintQuestion.helper: null
BlueprintQuestion.int_field: null
BlueprintQuestion.list_bool_field: null
BlueprintQuestion.list_expand_field: null
BlueprintQuestion.list_float_field: null
BlueprintQuestion.list_int_field: null
BlueprintQuestion.list_str_field: null
BlueprintQuestion.max_value: null
BlueprintQuestion.min_value: null
BlueprintQuestion.ml_string_field: null
BlueprintQuestion.question: null
BlueprintQuestion.str_field: null
Composer: [lab, blueprint=None, '*', name=None]
Composer.blueprint: null
Composer.execution: null
Composer.plan: null
Execution: null
Execution.cancel: []
Execution.id: null
Execution.plan: null
Execution.progress: null
Execution.progress.began: null
Execution.progress.cost: null
Execution.progress.dropped: null
Execution.progress.ended: null
Execution.progress.failures: null
Execution.progress.finished: null
Execution.progress.held_until: null
Execution.progress.message: null
Execution.progress.passes: null
Execution.progress.regraded: null
Execution.progress.saved: null
Execution.progress.seconds_held: null
Execution.progress.seconds_left: null
Execution.progress.standing: null
Execution.progress.state: null
Execution.progress.stopping: null
Execution.progress.total: null
Execution.root: null
Execution.runs: null
Execution.stop: []
Execution.wait: [timeout=None]
Execution.watch: [listener]
Labeller: [lab, name, tasks=50]
MetricTracker: [name='experiment', purpose='other']
MetricTracker.add_data: [label, value]
MetricTracker.add_raw_data: [label, values]
MetricTracker.get_all_data: [label]
MetricTracker.get_average: [label]
MetricTracker.get_latest_value: [label]
MetricTracker.get_sum: [label]
MetricTracker.measurement_count: [label]
MetricTracker.metric_labels: []
MetricTracker.name: null
MetricTracker.purpose: null
MetricTracker.register_metric: [label]
MetricTracker.save_data: [result_folders]
ObservationWriter: [component, tags=None]
ObservationWriter.agent_turn: [prompt, response, model=None, tokens_in=None, tokens_out=None, latency_ms=None, tags=None]
ObservationWriter.config_note: [parameter, value, rationale='', tags=None]
ObservationWriter.metric_event: [metric, value, step=None, note=None, tags=None]
ObservationWriter.note: [message, tags=None]
ObservationWriter.warn: [message, tags=None]
Plan: null
Plan.blueprint: null
Plan.cost_bound: null
Plan.counts: null
Plan.digest: null
Plan.findings: null
Plan.findings[0].at: null
Plan.findings[0].code: null
Plan.findings[0].file: null
Plan.findings[0].line: null
Plan.findings[0].message: null
Plan.findings[0].severity: null
Plan.findings[0].to_dict: []
Plan.findings[0].warning: null
Plan.first_request: null
Plan.name: null
Plan.outlook: null
Plan.outlook.cost: null
Plan.outlook.done: null
Plan.outlook.may_stop: null
Plan.outlook.reasons: null
Plan.outlook.reusable_from: null
Plan.outlook.rough_cost: null
Plan.outlook.seconds: null
Plan.outlook.to_regrade: null
Plan.outlook.to_replay: null
Plan.outlook.to_retry: null
Plan.outlook.to_run: null
Plan.pins: null
Plan.strategy_sizes: []
Plan.to_dict: []
Plan.valid: null
Plan.variants: null
PlanViewer: [lab, plan]
PlanViewer.execution: null
PlanViewer.plan: null
Project: [path=None]
Project.blueprints: null
Project.experiments: null
Project.items: ['*experiments', '*']
Project.label: [name, table]
Project.merge: [path]
Project.observations: ['*experiments', '*']
Project.plan: [blueprint, '*', name=None, sample=None]
Project.regrade: [name, '*', workers=None]
Project.remove: [runs]
Project.report: [name]
Project.root: null
Project.run: [plan, '*', workers=None, resume=False, executor=None, name=None, sample=None, retry_failed=False]
Project.runs: ['*experiments', '*']
Project.save: [thing, name]
Project.series: ['*experiments', '*']
Project.start: [plan, '*', workers=None, resume=False, executor=None, name=None, sample=None, retry_failed=False]
Project.studies: null
Project.study: [study]
Project.to_label: [name, tasks=50]
Project.transcript: [name, run_id]
Run: null
Run.agent: null
Run.ask: [prompt, '*', model=None, '**options']
Run.async_client: null
Run.client: null
Run.evaluate: [answer]
Run.finish: [result]
Run.folders: null
Run.project_root: null
Run.record: [task_id, '*', passed=None, output=None, input=None, expected=None, '**metrics']
Run.seed: null
Run.task: null
Run.workspace: null
RunBrowser: [lab, experiment=None]
RunBrowser.runs: null
RunMonitor: [execution]
RunMonitor.execution: null
RunResult: [metrics=, verdict='inconclusive', verdict_note='', tags=, summary='']
RunResult.metrics: null
RunResult.summary: null
RunResult.tags: null
RunResult.verdict: null
RunResult.verdict_note: null
RunResultBuilder: []
RunResultBuilder.finalize: []
RunResultBuilder.mark_fail: [reason='']
RunResultBuilder.mark_inconclusive: [note='']
RunResultBuilder.mark_pass: [note='']
RunResultBuilder.pass_if: [condition, on_fail='']
RunResultBuilder.set: [key, value]
RunResultBuilder.summarize: [text]
RunResultBuilder.tag: [key, value]
ScenarioProtocol: ['*args', '*', '**kwargs']
ScenarioProtocol.run_scenario: [result_folders]
Score: [passed, value=None, note='']
Score.note: null
Score.passed: null
Score.value: null
Study: null
Study.agreement: []
Study.comparison: [metric=None]
Study.configurations: []
Study.disagreements: []
Study.exclusions: []
Study.finding: null
Study.items: null
Study.notes: null
Study.report: []
Study.runs: null
Study.sentences: null
Study.spec: null
StudyBuilder: [lab, study=None]
StudyBuilder.study: null
SupportsFactory: []
SupportsFactory.factory_can_init: null
SupportsFactory.factory_id: null
SupportsFactory.group: null
SupportsFactory.interview_blueprint: null
SupportsFactory.summary: null
SupportsFactory.tags: null
Task: [id=None, input='', expected=None, category=None, difficulty=None, fields=, folder=None]
Task.category: null
Task.difficulty: null
Task.expected: null
Task.fields: null
Task.folder: null
Task.id: null
Task.input: null
Task.text: null
agreement: [runs, metric='passed', labels='label', by=None]
compare: [runs, metric='passed', by=None, baseline=None, '*', include_unverified=False, labels=None, within=None,
  margin=None, lower_is_better=None]
current_run: [example=None]
current_run().agent: null
current_run().ask: [prompt, '*', model=None, '**options']
current_run().async_client: null
current_run().client: null
current_run().evaluate: [answer]
current_run().finish: [result]
current_run().folders: null
current_run().folders.conclusion: null
current_run().folders.datasets: null
current_run().folders.experiment_name: null
current_run().folders.images: null
current_run().folders.metrics: null
current_run().folders.other: null
current_run().folders.root_dir: null
current_run().project_root: null
current_run().record: [task_id, '*', passed=None, output=None, input=None, expected=None, '**metrics']
current_run().seed: null
current_run().task: null
current_run().workspace: null
effects: [runs, metric='passed', '*', factors=None, include_unverified=False]
pass_at_k: [runs, k, by=None, '*', metric='passed', include_unverified=False]
plots: null
plots.differences: [runs, metric='passed', by=None, baseline=None, '*', labels=None, ax=None]
plots.estimates: [runs, metric='passed', by=None, '*', labels=None, ax=None]
plots.heatmap: [runs, metric='passed', by=None, '*', max_tasks=60, ax=None]
plots.interactions: [runs, metric='passed', by=None, '*', ax=None]
plots.series: [table, label=None, by=None, '*', ax=None]
plots.tradeoff: [runs, metric='passed', by=None, '*', cost=None, ax=None]
register_to_factory: [item=None, '*', factory_id=None, group=None, summary=None, tags=None]
solve_tasks: [solve]
summarize: [runs, metric='passed', by=None, '*', include_unverified=False, labels=None]
tasks_needed: [runs, metric, difference, by=None, baseline=None, '*', include_unverified=False]
blueprint.yaml: ['*', schema_version=1, version='', description='', type='configuration', factory_id='agent-task',
  'init_config={}', 'inputs=[]', agent=None, runtime=None, dataset=None, factors=, repetitions=1, stop_early=None,
  seed=0, timeout_seconds=None, retries=0, 'reuse=[]', isolation=, 'evaluators=[]', 'metrics=[]', 'required_capabilities=[]',
  'prices={}', limits=, 'secrets=[]', attribute=, factory_init=]
blueprint.yaml type is one of: ['*', configuration=, model_comparison=, agent_comparison=]
blueprint.yaml agent: ['*', id=None, 'config={}']
blueprint.yaml runtime: ['*', base_url=None, api_key_env=None, requests_per_minute=None, max_concurrency=None, id=None,
  mode=None, lifecycle=None]
blueprint.yaml runtime mode is one of: ['*', direct=, runtime=, router=]
blueprint.yaml runtime lifecycle is one of: ['*', managed=, external=]
blueprint.yaml dataset: ['*', id, 'categories=[]', 'difficulties=[]', 'task_ids=[]', sample=None, 'columns={}',
  expected_pattern=None, encoding=None, header_row=None, delimiter=None, sheet=None]
blueprint.yaml factors: ['*', strategy='full_factorial', 'dimensions={}', 'baseline={}', 'selected=[]', 'combinations=[]',
  'exclude=[]']
blueprint.yaml factors strategy is one of: ['*', full_factorial=, selected_factors=, one_factor_at_a_time=, pairwise=,
  custom_matrix=]
blueprint.yaml stop_early: ['*', goal, metric='passed', margin=None]
blueprint.yaml stop_early goal is one of: ['*', best=, difference=]
blueprint.yaml isolation: ['*', process='auto', kernel='auto', sandbox='none', network=True, keep_workspace=False]
blueprint.yaml isolation process is one of: ['*', auto=, run=, shared=]
blueprint.yaml isolation kernel is one of: ['*', auto=, warm=, cold=]
blueprint.yaml isolation sandbox is one of: ['*', none=, bubblewrap=]
blueprint.yaml evaluators: ['*', id, 'config={}', name=None, required=True]
blueprint.yaml prices: ['*', input, output, cached_input=None]
blueprint.yaml limits: ['*', max_runs=10000, max_variants=None, max_tasks=None, max_cost=None, max_runtimes=2]
descriptor.yaml agent: ['*', id, version='', description='', kind, adapter, 'config={}', 'parameters={}', 'capabilities={}']
descriptor.yaml agent parameters: ['*', type=None, default=None, controllable=True, 'allowed=[]']
descriptor.yaml agent parameters type is one of: ['*', str=, int=, float=, bool=]
descriptor.yaml agent capabilities is one of: ['*', verified=, partial=, unverified=, unsupported=]
descriptor.yaml runtime: ['*', base_url=None, api_key_env=None, requests_per_minute=None, max_concurrency=None,
  id, version='', description='', kind, 'modes=[''runtime'']', 'lifecycles=[]', 'command=[]', health=None, start_timeout_seconds=300,
  'requires=[]', 'capabilities={}']
descriptor.yaml runtime modes is one of: ['*', direct=, runtime=, router=]
descriptor.yaml runtime lifecycles is one of: ['*', managed=, external=]
descriptor.yaml runtime capabilities is one of: ['*', verified=, partial=, unverified=, unsupported=]
descriptor.yaml plugin: ['*', id, version='', description='', kind, signal=None]
descriptor.yaml dimension: ['*', type=None, default=None, controllable=True, id, version='', description='', kind,
  source, 'values=[]', minimum=None, maximum=None, env=None]
descriptor.yaml dimension type is one of: ['*', str=, int=, float=, bool=]
descriptor.yaml evaluator: ['*', id, version='', description='', kind, adapter, 'config={}']
descriptor.yaml metric: ['*', id, version='', description='', kind, unit='', direction=None, bounded=False, available=True,
  reason='']
descriptor.yaml metric direction is one of: ['*', higher_is_better=, lower_is_better=]
study.yaml: ['*', name=, description='', 'tags=[]', experiments, 'metrics=[]', 'by=[]', baseline=None, margin=None,
  template=None]
evaluator exact_match: ['*', ignore_case=False, ignore_punctuation=False]
evaluator includes: ['*', ignore_case=True, whole_words=False]
evaluator regex: ['*', pattern=None, group=None, ignore_case=False]
evaluator numeric: ['*', tolerance=0.0, relative_tolerance=0.0]
evaluator math: ['*']
evaluator choice: ['*']
evaluator pytest: ['*', answer_file=None, timeout_seconds=None]
evaluator command: ['*', command, answer_file=None, timeout_seconds=None]
evaluator judge: ['*', rubric, model=None, base_url=None, api_key_env=None, temperature=0.0, max_tokens=None]
agent chat: ['*', model=None, system=None, 'prompt=''{input}''', temperature=None, top_p=None, max_tokens=None,
  stop=None, send_seed=True, extra_body=None, base_url=None, api_key_env=None, shots=0, shots_from=None, 'tools=[]',
  max_turns=10, '**others']
agent multiple-choice: ['*', model=None, system=None, 'prompt=''{input}\n\n{choices}\n\nAnswer with the letter of
    the right choice.''', temperature=None, top_p=None, max_tokens=None, stop=None, send_seed=True, extra_body=None,
  base_url=None, api_key_env=None, shots=0, shots_from=None, 'tools=[]', max_turns=10, shuffle=False, '**others']
agent command: ['*', command, model=None, env=None, '**others']
agent reference: ['*']
agent noop: ['*']
scenario agent-task: null
code blueprint_invalid: null
code descriptor_invalid: null
code dataset_invalid: null
code dataset_selection_empty: null
code bootstrap_failed: null
code component_not_importable: null
code scenario_unknown: null
code scenario_parameter_unknown: null
code scenario_parameter_value: null
code scenario_parameters_cell_missing: null
code agent_unknown: null
code agent_parameter_unknown: null
code agent_parameter_uncontrollable: null
code agent_parameter_value: null
code capability_unavailable: null
code runtime_unknown: null
code runtime_mode_unsupported: null
code runtime_lifecycle_unsupported: null
code plugin_factor_without_runtime: null
code per_run_plugin_control_unsupported: null
code factor_unusable: null
code factor_config_conflict: null
code comparison_without_factor: null
code baseline_value_invalid: null
code baseline_not_in_matrix: null
code strategy_failed: null
code evaluator_undeclared: null
code evaluator_not_implemented: null
code expected_unusable: null
code metric_undeclared: null
code stop_early_unusable: null
code price_missing: null
code limit_runs: null
code limit_variants: null
code limit_tasks: null
code dataset_header_doubtful: null
code evaluator_lenient: null
code metric_unavailable: null
code plugin_applied_at_start: null
code timeout_undeclared: null
adgtk-nb: []
adgtk-nb init: [ARGUMENT]
adgtk-nb list: []
adgtk-nb factory: [ARGUMENT=None]
adgtk-nb build: [ARGUMENT=None]
adgtk-nb validate: [ARGUMENT...=None, '*', --json=False]
adgtk-nb plan: [ARGUMENT, '*', --variants=False, --json=False, --sample=None]
adgtk-nb run: [ARGUMENT, '*', --workers=None, --resume=False, --scheduler=None, --sample=None, --retry-failed=False,
  --name=None]
adgtk-nb regrade: [ARGUMENT, '*', --workers=None]
adgtk-nb report: [ARGUMENT]
adgtk-nb check: [ARGUMENT, '*', --against=None, --margin=None, --metric=None]
adgtk-nb export: [ARGUMENT...=None, '*', --format=None, --output=None]
adgtk-nb merge: [ARGUMENT]
adgtk-nb remove: [ARGUMENT, '*', --execution=None]
adgtk-nb study: []
adgtk-nb study list: []
adgtk-nb study build: [ARGUMENT=None]
adgtk-nb study run: [ARGUMENT]
