/* The option tables of the commands that train. */
#pragma once

#include "base/options.h"

extern const struct option sft_options[];      /* fills a struct sft_settings */
extern const struct option mt_train_options[]; /* fills a struct mt_settings */
