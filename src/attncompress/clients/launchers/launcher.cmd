@echo off
rem Written by `attncompress enable`, and deleted by `attncompress disable`.
rem Runs the real client through attncompress, or on its own if attncompress cannot start.
setlocal DisableDelayedExpansion
set "_ac_python={{ python }}"
set "_ac_guard=%~dp0{{ guard }}"

set "_ac_real="
for /f "delims=" %%P in ('%SystemRoot%\System32\where.exe $PATH:{{ client }} 2^>nul') do (
    if not defined _ac_real if not "%%~xP"=="" if not exist "%%~dpP{{ guard }}" set "_ac_real=%%P"
)
if not defined _ac_real (
    echo attncompress: {{ client }} is not installed, or not on PATH 1>&2
    exit /b 127
)

rem A version manager's shim may look the client up on PATH, and so find us again.
set "{{ chain }}=%{{ chain }}% cmd"
for /f "tokens=4" %%D in ("%{{ chain }}%") do goto called_back

rem Commands that call no model. Delayed expansion keeps a quote in the argument from ending the comparison.
set "_ac_first=%~1"
setlocal EnableDelayedExpansion
for %%C in ({{ commands }}) do if "!_ac_first!"=="%%C" (endlocal & goto alone)
endlocal

rem With no arguments the guard does nothing, which shows that Python and the guard can run.
"%_ac_python%" -P -S "%_ac_guard%" <nul >nul 2>&1 || goto broken
"%_ac_python%" -P -S "%_ac_guard%" {{ client }} "%_ac_real%" %*
exit /b %errorlevel%

:broken
echo attncompress: starting {{ client }} without compression: "%_ac_python%" is gone or cannot run 1>&2
goto alone

:called_back
set "PATH=%PATH:{{ folder }}=%"

:alone
"%_ac_real%" %*
exit /b %errorlevel%
