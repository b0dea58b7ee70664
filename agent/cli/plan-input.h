/* Reads the files and folders that "meshlet plan" is given. */
#pragma once

#include "k8s/files/manifests.h"

/* Prints warnings as it goes.  Returns false after printing why. */
bool plan_input_read(struct manifests *, const struct strlist *paths, bool recursive);
