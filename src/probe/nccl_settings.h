/* NCCL's settings, from where NCCL itself takes them: the environment, then $NCCL_CONF_FILE or else
 * ~/.nccl.conf, then /etc/nccl.conf. Cloud images and RoCE sites mostly use the last. */
#pragma once

#include "base/file.h"
#include "base/text.h"

/* Adds "NAME=value" for each name that the files set, as NCCL would export it. */
void nccl_settings_list_files(const char *root, struct strings *settings);

/* Empty if it is set nowhere. */
struct path nccl_setting(const char *root, const char *name);
