/* Folders that come from elsewhere, and must not make us read what lies outside them. */
#pragma once

#include "base/error.h"

/* Refuses a folder in which, at any depth, a symbolic link leads out of it. */
enum status folder_require_confined(const char *folder, struct error *error);
