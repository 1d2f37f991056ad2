/* The zone's console, for what cannot be told over IDM. */
#pragma once

void console_print(const char *text);
