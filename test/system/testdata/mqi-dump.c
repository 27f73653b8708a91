/* Prints a COBOL record in hex. */
#include <stdio.h>

int dump(const unsigned char *record, int size)
{
    while (size--)
        printf("%02x", *record++);
    printf("\n");
    return 0;
}
