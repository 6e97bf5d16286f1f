//! What every journal must do. The tests of each store include this, and call [`suite`].

pub(crate) mod commands;
pub(crate) mod content;
pub(crate) mod effects;
pub(crate) mod money;
pub(crate) mod overlap;
pub(crate) mod samples;
mod support;

/// Makes a test of each case. `$run` takes the case, which needs an empty `&Journal`.
macro_rules! suite {
    ($(#[$attribute:meta])* $run:ident) => {
        crate::suite::suite!([$(#[$attribute])*] $run:
            commands::commands_are_answered_as_in_memory,
            content::edits_pay_only_for_what_changed,
            content::the_model_the_settings_and_the_tenant_count,
            content::a_hit_passes_no_gate_and_costs_nothing,
            content::a_kept_reply_is_read_and_validated_again,
            content::a_rejected_reply_is_corrected_and_not_asked_for_again,
            content::a_task_that_fell_back_goes_straight_to_its_fallback,
            content::a_fallback_that_kept_nothing_does_not_replace_its_task,
            content::cached_tasks_share_one_kept_call,
            content::any_task_is_kept_by_its_name_and_key,
            content::entries_are_forgotten_by_name_and_by_age,
            effects::a_side_effect_is_repeated_only_after_an_error,
            effects::a_side_effect_with_no_recorded_end_is_not_repeated,
            effects::of_two_runs_only_one_has_a_side_effect,
            effects::an_idempotent_side_effect_is_sent_again_and_stays_in_doubt,
            money::usage_adds_up_across_runs,
            money::unknown_usage_is_what_a_budget_charges,
            money::a_dry_run_says_what_the_real_one_costs,
            money::a_replay_makes_no_call_of_any_kind,
            money::a_call_starts_only_once_its_bound_is_written,
            overlap::two_runs_share_the_work_and_pay_once,
            overlap::two_runs_agree_on_each_items_sample,
            overlap::a_waiter_takes_over_from_a_run_that_fails_or_is_dropped,
            overlap::a_waiter_can_be_stopped_and_a_replay_does_not_wait,
            overlap::a_task_that_waits_at_a_gate_holds_up_no_other_run,
            overlap::a_journaled_run_is_waited_for,
            overlap::claims_form_no_circle_with_each_other,
            overlap::claims_form_no_circle_with_a_gate,
            overlap::a_side_effect_that_is_under_way_is_waited_for,
            samples::identical_requests_are_separate_samples,
            samples::a_sample_that_failed_keeps_its_place,
            samples::inner_runs_count_samples_with_their_root,
            samples::pipeline_items_keep_their_samples_whatever_their_pace,
            samples::an_item_that_resumes_takes_no_other_items_sample,
            samples::a_job_is_one_job_however_often_it_is_killed,
            samples::an_item_that_first_ran_alone_does_not_split_the_job,
            samples::a_retry_inside_a_task_takes_the_sample_that_failed,
            samples::an_edited_item_takes_the_sample_of_the_one_that_it_replaces,
            samples::added_and_moved_items_leave_the_others_their_samples,
            samples::an_edited_item_pays_for_no_request_that_only_it_sends,
            samples::items_keep_the_samples_that_they_took_over,
            samples::an_item_added_before_all_on_one_lane_displaces_one,
            samples::batches_inside_one_task_pay_only_for_what_changed,
            samples::an_edited_plan_pays_for_no_step_that_is_the_same,
            samples::an_item_that_resumes_leaves_an_only_sample_alone,
            samples::graph_nodes_keep_their_samples_whatever_their_pace,
            samples::a_race_that_was_won_starts_no_loser_again
        );
    };
    ($attributes:tt $run:ident: $($module:ident::$case:ident),*) => {
        $(crate::suite::suite!(@ $attributes $run $module $case);)*
    };
    (@ [$($attribute:tt)*] $run:ident $module:ident $case:ident) => {
        #[test]
        $($attribute)*
        fn $case() {
            $run(crate::suite::$module::$case);
        }
    };
}

pub(crate) use suite;
