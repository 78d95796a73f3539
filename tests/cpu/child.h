/* Settings are read once in a process, so each is tried in a child of its own. */
#ifndef BRIM_TESTS_CPU_CHILD_H
#define BRIM_TESTS_CPU_CHILD_H

/* Runs `body` in a forked child, which must succeed. `settings` holds pairs of an environment
 * variable and its value, or NULL to unset it, and ends with NULL. */
void in_child(void (*body)(void), const char *const *settings);

#define SETTINGS(...) ((const char *const[]){__VA_ARGS__, NULL})

#endif
