#include "tasks/session.h"

#include <math.h>
#include <stdio.h>

#include "base/clock.h"
#include "base/memory.h"
#include "comm/mesh_job.h"
#include "report/publish.h"
#include "report/terminal.h"
#include "result/journal.h"
#include "result/run_folder.h"
#include "train/stop.h"

static void show_placement(const struct record *record, struct progress *progress)
{
    struct text table = {0};
    terminal_render_placement(record, &table);
    progress_clear(progress);
    fputs(text_string(&table), stderr);
    text_destroy(&table);
}

static enum status train_and_export(const struct session *session, struct record *record,
                                    struct error *error)
{
    struct mesh *mesh = session->loop->venue->mesh;
    TRY(mesh_regroup(mesh, loop_run(session->loop, error), error));
    if (session->loop->ending != LOOP_FINISHED) {
        return STATUS_OK;
    }
    return mesh_regroup(mesh, session->export(session->context, record, error), error);
}

static struct path checkpoint_note(const struct session *session)
{
    const struct loop *loop = session->loop;
    return path_format("%s is whole: %s goes on from it.",
                       checkpoint_path(loop->save_folder, loop->saved_step).text,
                       session->how_to_resume);
}

enum status session_run(const struct session *session, const struct spec *spec,
                        struct record *record, struct error *error)
{
    const struct loop *loop = session->loop;
    struct check check = {"train", loop->venue->host, CHECK_RUNNING, NULL, NAN, NULL, NULL};
    struct journal *journal = NULL;
    struct error failure;
    double started_s = clock_now_s();
    stop_listen();
    record_add_check(record, &check);
    if (mesh_rank(loop->venue->mesh) == 0) {
        show_placement(record, loop->progress);
        publish_withdraw(loop->folder);
        TRY(journal_create(loop->folder, record, &journal, error));
    }

    check.status = CHECK_COMPLETED;
    if (train_and_export(session, record, &failure) != STATUS_OK) {
        check.status = CHECK_ERROR;
        check.reason = failure.message;
    } else if (loop->ending == LOOP_STOPPED) {
        check.status = CHECK_INTERRUPTED;
        check.reason = loop->reason.message;
    }
    if ((check.status != CHECK_COMPLETED || loop->ending != LOOP_FINISHED) &&
        loop->saved_step > 0) {
        record_add_note(record, "%s", checkpoint_note(session).text);
    }
    check.duration_s = round(10 * (clock_now_s() - started_s)) / 10;
    enum status status = journal != NULL ? journal_set_check(journal, &check, error) : STATUS_OK;
    journal_destroy(journal);
    progress_clear(loop->progress);
    if (status == STATUS_OK) {
        double peak_flops = venue_peak_flops(loop->venue, spec, loop->workload->compute->precision);
        status = loop_report(loop, peak_flops, record, error);
    }
    if (status != STATUS_OK && check.reason != NULL) {
        progress_say(loop->progress, "Training ended early: %s.", check.reason);
    }
    if (status != STATUS_OK && loop->saved_step > 0) {
        progress_say(loop->progress, "%s", checkpoint_note(session).text);
    }
    return status;
}

enum status session_rebuild(const struct loop *loop, const struct mishap *mishap,
                            struct record *record, struct error *error)
{
    static const enum check_status statuses[] = {
        [MISHAP_SILENT] = CHECK_CRASHED,
        [MISHAP_HUNG] = CHECK_TIMED_OUT,
        [MISHAP_FAILED] = CHECK_ERROR,
    };
    TRY(journal_replay(path_join(loop->folder, JOURNAL_FILE).text, record, error));
    struct check *check = record_find_check(record, "train", loop->venue->host);
    if (check != NULL) {
        check->status = statuses[mishap->kind];
        check->reason = pool_copy(&record->pool, mishap->reason.message);
    }
    if (loop->saved_step > 0) {
        record_add_note(record, "%s is whole, and the run can be resumed from it.",
                        checkpoint_path(loop->save_folder, loop->saved_step).text);
    }
    return STATUS_OK;
}
