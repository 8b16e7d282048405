"""How often the pair checks refuse an honest encode, and how often they catch a wrong pair.

Usage: python benchmarks/refusals.py CLIPS WORK, where CLIPS is a folder of real footage. WORK keeps the encodes.
"""

import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pandas as pd

import benchkit
from benchkit.video import ffmpeg

FRAMES = 48
# The first frame, the size and any effect of each reference that is cut from a clip.
# The checks' thresholds were chosen on the first set. Keep the second out of that choice.
CUTS = {
    "tuning": [(0, "480:270", "null"), (70, "320:180", "null"), (30, "640:360", "fade=in:0:24")],
    "held out": [(84, "256:144", "null"), (10, "848:480", "null"), (50, "640:360", "crop=204:360,fade=out:24:24")],
}
X264 = "-c:v libx264 -crf"
X265 = "-c:v libx265 -x265-params log-level=error:pools=none -crf"
VP9 = "-c:v libvpx-vp9 -b:v 0 -cpu-used 4 -crf"
AV1 = "-c:v libsvtav1 -preset 10 -crf"
BT709 = "scale=in_color_matrix=bt601:out_color_matrix=bt709,setparams=colorspace=bt709"

HONEST = {
    **{f"x264 {crf}": f"{X264} {crf}" for crf in (18, 30, 42, 51)},
    **{f"x265 {crf}": f"{X265} {crf}" for crf in (28, 42, 51)},
    **{f"vp9 {crf}": f"{VP9} {crf}" for crf in (40, 63)},
    **{f"av1 {crf}": f"{AV1} {crf}" for crf in (40, 63)},
    "x264 at 10 kbps": "-c:v libx264 -b:v 10k -maxrate 10k -bufsize 10k",
    "x264 ultrafast 51": f"{X264} 51 -preset ultrafast",
    "mpeg4 at its worst": "-c:v mpeg4 -q:v 31",
    "half size 30": f"-vf scale=iw/2:-2 {X264} 30",
    "half size 51": f"-vf scale=iw/2:-2 {X264} 51",
    "half size x265 45": f"-vf scale=iw/2:-2 {X265} 45",
    "scaled by 2 px": f"-vf scale=iw-2:ih-2 {X264} 26",
    "denoised": f"-vf hqdn3d=12:9:18:14 {X264} 34",
    "sharpened": f"-vf unsharp=5:5:1.5 {X264} 30",
    "more contrast": f"-vf eq=contrast=1.16 {X264} 26",
    "grey": f"-vf hue=s=0,setparams=colorspace=bt709 {X264} 26",
    "10 bits": f"-pix_fmt yuv420p10le {X264} 34",
    "full range 26": f"-vf scale=out_range=pc {X264} 26",
    "full range 51": f"-vf scale=out_range=pc {X264} 51",
    "a matrix tag 26": f"-vf setparams=colorspace=bt709 {X264} 26",
    "a matrix tag 51": f"-vf setparams=colorspace=bt709 {X264} 51",
    "a matrix tag x265 45": f"-vf setparams=colorspace=bt709 {X265} 45",
    "a rate label 26": f"-vf setpts=N/12/TB -r 12 {X264} 26",
    "a rate label 51": f"-vf settb=1/48,setpts=N,fps=48:eof_action=pass -frames:v {FRAMES} {X264} 51",
    "a freeze": f"-filter_complex split[a][b];[a][b]freezeframes=first=12:last=30:replace=12 {X264} 30",
    "every frame shown twice": f"-vf shuffleframes=0|0 {X264} 30",
}
CHANGES = {
    "a frame ahead": "trim=start_frame=1,setpts=PTS-STARTPTS,tpad=stop=1:stop_mode=clone",
    "a frame behind": f"tpad=start=1:start_mode=clone,trim=end_frame={FRAMES}",
    "moved by 4 px": "crop=iw-4:ih:4:0,pad=iw+4:ih",
    "2 px cropped, scaled back": "crop=iw-2:ih-2:0:0,scale=iw+2:ih+2,setsar=1",
    "2 px cropped": "crop=iw-2:ih-2:0:0",
    "a wrong range tag": "setparams=range=pc",
    "upside down": "hflip,vflip",
    "half the rate": "fps=12",
    "another matrix": BT709,
}
WRONG = {
    f"{name} @ {crf}": ["-vf", change, *X264.split(), crf] for name, change in CHANGES.items() for crf in ("23", "35")
}


def make(path: Path, *args: object) -> Path:
    if not path.exists():
        command = [ffmpeg.executable(), "-nostdin", "-v", "error", *args, "-an", "-threads", 1, path]
        subprocess.run(list(map(str, command)), check=True, env={"SVT_LOG": "1"})
    return path


def pairs(clip: Path, work: Path) -> list[dict[str, object]]:
    rows = []
    for group, (start, size, effect) in ((group, cut) for group, cuts in CUTS.items() for cut in cuts):
        cut = f"trim=start_frame={start},setpts=N/24/TB,scale={size},setsar=1,{effect}"
        ref = make(work / f"{clip.stem} {start}.y4m", "-i", clip, "-vf", cut, "-r", 24, "-frames:v", FRAMES)
        for name, args in ({name: line.split() for name, line in HONEST.items()} | WRONG).items():
            dis = make(work / f"{ref.stem} {name}.mp4", "-i", ref, *args)
            kind = "honest" if name in HONEST else name.partition(" @")[0]
            rows.append({"ref": ref, "dis": dis, "trim": kind == "half the rate", "kind": kind, "cuts": group})
    return rows


def main(clips: Path, work: Path) -> None:
    work.mkdir(exist_ok=True)
    with ThreadPoolExecutor(2) as threads:
        made = threads.map(lambda clip: pairs(clip, work), sorted(clips.glob("*.mp4")))
    manifest = pd.DataFrame([row for rows in made for row in rows])
    manifest.to_csv(work / "pairs.csv", index=False)
    scores = benchkit.run(work / "pairs.csv", competitors=["psnr"], target="psnr", cache_dir=work / "cache").scores
    manifest["refused"] = (scores["pair_check"] == "refused").to_numpy()
    manifest["warned"] = scores["message"].notna().to_numpy() & ~manifest["refused"]
    counts = manifest.groupby(["cuts", "kind"], sort=False).agg(
        pairs=("dis", "size"), refused=("refused", "sum"), warned=("warned", "sum")
    )
    print(counts.to_string())
    for row in scores[manifest["refused"] & (manifest["kind"] == "honest")].itertuples():
        print(f"Falsely refused: {Path(row.clip).name}: {row.message}")


if __name__ == "__main__":
    main(Path(sys.argv[1]), Path(sys.argv[2]).absolute())
