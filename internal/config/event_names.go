package config

import (
	"fmt"
	"slices"
	"strings"

	"github.com/agnivade/levenshtein"

	"github.com/hookmend/hookmend/internal/events"
	"github.com/hookmend/hookmend/internal/text"
	"github.com/hookmend/hookmend/internal/usage"
)

// githubEvents are the values of X-GitHub-Event. GitHub adds more, so another name is only ever a warning.
var githubEvents = strings.Fields(`
	branch_protection_configuration branch_protection_rule check_run check_suite code_scanning_alert commit_comment
	content_reference create custom_property custom_property_values delete dependabot_alert deploy_key deployment
	deployment_protection_rule deployment_review deployment_status discussion discussion_comment enterprise fork
	github_app_authorization gollum installation installation_repositories installation_target issue_comment
	issue_dependencies issues label marketplace_purchase member membership merge_group meta milestone org_block
	organization package page_build personal_access_token_request ping project project_card project_column projects_v2
	projects_v2_item projects_v2_status_update public pull_request pull_request_review pull_request_review_comment
	pull_request_review_thread pull_request_target push registry_package release repository repository_advisory
	repository_dispatch repository_import repository_ruleset repository_vulnerability_alert secret_scanning_alert
	secret_scanning_alert_location secret_scanning_scan security_advisory security_and_analysis sponsorship star status
	sub_issues team team_add user watch workflow_dispatch workflow_job workflow_run`)

// eventSettings are the flags and keys whose values name events.
var eventSettings = []string{"event", "skip-event", "max-age", "forward-events"}

// EventWarnings returns a warning for each name in the flags, their variables and the file that is not one of GitHub's events.
func (src Sources) EventWarnings() []string {
	var warnings []string
	for _, name := range eventSettings {
		flag := src.Flags.Lookup(name)
		if flag == nil {
			continue
		}
		place := "--" + name
		texts, typed := typedTexts(src.Flags, name)
		_, isSetting := flag.Annotations[ignoresVariable]
		// A command with --skip-event or --forward-events has settings, whose variables are not copied to their flags.
		hasSettings := src.Flags.Lookup("skip-event") != nil || name == "forward-events"
		if !typed && isSetting && hasSettings {
			place = variableOf(name)
			texts = variableTexts(src.Getenv(place), true)
		}
		warnings = append(warnings, warnOfEvents(place, name, texts, name == "forward-events")...)
	}
	for _, s := range src.file().settingSections() {
		warnings = append(warnings, src.warnOfSection(s, false)...)
	}
	for _, s := range src.file().destinations {
		warnings = append(warnings, src.warnOfSection(s, true)...)
	}
	return warnings
}

func (src Sources) warnOfSection(s section, isDestination bool) (warnings []string) {
	for _, e := range s.entries {
		if slices.Contains(eventSettings, e.key) {
			texts, _ := src.File.resolve(e, notAPath, src.Getenv) // Whatever uses the value reports a mistake in it.
			warnings = append(warnings, warnOfEvents(src.File.placeOf(e), e.key, texts, isDestination || e.key == "forward-events")...)
		}
	}
	return warnings
}

// warnOfEvents checks the values of one setting. A destination may be given an application's own events, so there it warns only of a likely typo.
func warnOfEvents(place, setting string, texts []string, atDestination bool) (warnings []string) {
	for _, name := range eventNamesIn(setting, texts) {
		if len(warnings) == mostMistakes {
			break
		}
		if slices.Contains(githubEvents, name) || name == events.PRComment {
			continue
		}
		nearest := text.Nearest(name, githubEvents)
		if atDestination && !isTypoOf(name, nearest) {
			continue
		}
		warnings = append(warnings, fmt.Sprintf("%s: GitHub has no event named %q; did you mean %s?", place, text.Clip(name, 100), nearest))
	}
	return warnings
}

// eventNamesIn returns the names without their actions. It leaves out any that is malformed, which ParseEvents refuses.
func eventNamesIn(setting string, texts []string) (names []string) {
	for _, list := range texts {
		if setting == "forward-events" {
			_, list = cutName(list)
		}
		for item := range strings.SplitSeq(list, ",") {
			event, _, hasAge := strings.Cut(item, "=")
			event = strings.ToLower(strings.TrimSpace(event))
			if usage.IsEventName(event) && hasAge == (setting == "max-age") {
				name, _, _ := strings.Cut(event, ".")
				names = append(names, name)
			}
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// isTypoOf allows two wrong letters only in a long name, or where they are swapped. Many short words are two letters from push or team.
func isTypoOf(name, event string) bool {
	const longName = 8
	distance := levenshtein.ComputeDistance(name, event)
	sameLetters := slices.Equal(slices.Sorted(slices.Values([]byte(name))), slices.Sorted(slices.Values([]byte(event))))
	return distance == 1 || (distance == 2 && (len(name) >= longName || sameLetters))
}
