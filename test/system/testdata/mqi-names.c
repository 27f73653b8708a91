/* Prints the names of some values, and of a number that has none. */
#include <stdio.h>

#include <cmqc.h>
#include <cmqstrc.h>

int main(void)
{
    printf("%s %s %s %s [%s]\n", MQCC_STR(2), MQRC_STR(2033), MQIA_STR(1), MQRCCF_STR(3001), MQRC_STR(-7));
    return 0;
}
