/* A tokenizer for a small model that learns Wordle from random weights. It has every byte, each of
 * the game's and the solver's fixed phrases, and each spaced capital, so a whole game is about 130
 * tokens and a guess is always spelt letter by letter. It knows no word of the list. */
#pragma once

#include "base/error.h"

/* Writes a Hugging Face tokenizer, with its chat template, into a folder that it makes. */
enum status wordle_write_tokenizer(const char *folder, struct error *error);
