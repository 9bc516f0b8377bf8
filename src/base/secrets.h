/* Keeping API keys, tokens and passwords out of what is written.
 *
 * Secrets are first gathered into a list, from where they give themselves away, and then hidden
 * wherever they occur: a server may repeat a key with nothing round it that says what it is. */
#pragma once

#include "base/text.h"

#define SECRET_MARK "[API key]"

enum {
    MOST_SECRETS = 1024, /* in one list, which then takes no more; a real log has a handful */
};

/* Adds the secrets that a command or a setting shows. Those are, from six characters up:
 *  - the value of a name that says so: `HF_TOKEN=X`, `--api-key X`, `"password": "X"`, `?key=X`,
 *  - what follows `Bearer`, and the user and password of a URL,
 *  - a word with the form of a Hugging Face token or an OpenAI key. */
void secrets_find(struct strings *secrets, const char *text);

/* The same for a log, where `token=invalid` must not hide every "invalid": a value that could be an
 * ordinary word or a figure is not taken. */
void secrets_find_in_log(struct strings *secrets, const char *text);

/* The same for the words of a command. */
void secrets_find_in_words(struct strings *secrets, const struct strings *words);

/* Adds the values of this process's variables that have such names, and the passwords in the URLs
 * of the others. A value that could be an ordinary word or a path is not taken. */
void secrets_find_in_environment(struct strings *secrets);

bool secrets_occur(const struct strings *secrets, const char *bytes, size_t size);

/* Appends `size` bytes, which may include zeros, with SECRET_MARK in place of each secret. */
void secrets_hide_in_bytes(const struct strings *secrets, const char *bytes, size_t size,
                           struct text *safe);

/* The same for a string. The caller frees the copy. */
char *secrets_hide(const struct strings *secrets, const char *string);

/* A copy without the secrets that it shows itself, nor those of the environment. */
char *string_without_secrets(const char *string);
